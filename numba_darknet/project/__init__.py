"""From a folder of labelled pictures to a training project: `nd new`, `nd anchors`, `nd check`."""
