"""Telling from its first bytes what a wrong file really is."""

import re

from numba_darknet.errors import Place

HEAD_BYTES = 4096

_DOWNLOAD_RAW = "Download the raw file, not the page that shows it."
_OTHER_FRAMEWORK = "Only Darknet's own files can be read."
_WRONG_ARGUMENT = "Check the path and the order of the arguments."

_SIGNATURES = [
    (
        rb"(?is)(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html|head|body)\b",
        "a web page (HTML)",
        _DOWNLOAD_RAW,
    ),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the real file with `git lfs pull`."),
    (rb"(?s)PK\x03\x04.*data\.pkl", "a PyTorch checkpoint (.pt)", _OTHER_FRAMEWORK),
    (rb"\x80[\x02-\x05][\x8a\x95}c]", "a pickle or PyTorch checkpoint (.pt)", _OTHER_FRAMEWORK),
    (rb"PK\x03\x04", "a zip archive or a PyTorch checkpoint (.pt)", "If it is a zip, unpack it."),
    (rb"\x1f\x8b\x08", "a gzip archive", "Unpack it first."),
    (rb"\x08[\x01-\x14][\x12\x1a\x22\x28\x3a]", "an ONNX model", _OTHER_FRAMEWORK),
    (rb"\x89HDF", "an HDF5 (Keras) model", _OTHER_FRAMEWORK),
    (rb"\{\\rtf", "a rich-text document (RTF)", "Save it as plain text."),
    (rb"(?s)\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP", "a picture", _WRONG_ARGUMENT),
    (rb"(?s)....ftyp(hei|mif)", "a HEIC picture", "Convert it to JPEG or PNG."),
    (rb"(?s)....ftyp|RIFF....AVI |\x1a\x45\xdf\xa3", "a video", "Save its frames as pictures."),
    (
        rb"(?s)\0\0\0\0[\x01\x02]\0\0\0.\0\0\0",
        "a Darknet .weights file",
        "The arguments may be swapped: the cfg comes before the weights.",
    ),
    (
        rb"(\xef\xbb\xbf)?(\s*[#;][^\n]*\n)*\s*\[net(work)?\]",
        "a Darknet .cfg file",
        "The arguments may be swapped: the order is DATA, CFG, WEIGHTS, pictures.",
    ),
]
_PATTERNS = [(re.compile(pattern), kind, fix) for pattern, kind, fix in _SIGNATURES]


def refuse_other_kinds(head: bytes, place: Place, what: str) -> None:
    """Raise if the file starts like a known kind of file other than `what`."""
    for pattern, kind, fix in _PATTERNS:
        if pattern.match(head):
            if kind == what:
                return
            raise place.error(f"this seems to be {kind}, not {what}.", fix)
