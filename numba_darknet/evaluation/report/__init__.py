"""`nd map --report`: one HTML page on which threshold to use and what the model gets wrong."""
