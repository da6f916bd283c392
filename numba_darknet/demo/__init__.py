"""`nd demo`: the data and the network that it brings along."""
