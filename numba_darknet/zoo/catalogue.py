"""Which models there are, where their files are published, and the checksums that are known."""

from dataclasses import dataclass
from typing import Literal

_CFG = "https://raw.githubusercontent.com/AlexeyAB/darknet/master/cfg/"
_PJREDDIE_CFG = "https://raw.githubusercontent.com/pjreddie/darknet/master/cfg/"
_RELEASES = "https://github.com/AlexeyAB/darknet/releases/download/"
_V4_PRE, _V3_OPTIMAL = f"{_RELEASES}darknet_yolo_v4_pre/", f"{_RELEASES}darknet_yolo_v3_optimal/"
_PJREDDIE = "https://data.pjreddie.com/files/"
_HANK = "https://github.com/hank-ai/darknet/releases/download/v2.0/"
_PACKAGED = {"yolov4-tiny", "yolov3-tiny", "yolov2-tiny", "darknet19", "darknet"}


@dataclass(frozen=True)
class Published:
    """A file that has the same name on every site, and in the cache."""

    name: str
    sites: tuple[str, ...]
    size: int = 0  # of weights, counting a header of 20 bytes
    checksum: str = ""  # "algorithm:digits"
    packaged: bool = False  # cfg/ has the same network, which is used in its place

    @property
    def addresses(self) -> list[str]:
        return [site + self.name for site in self.sites]


@dataclass(frozen=True)
class Entry:
    name: str
    kind: Literal["detector", "backbone", "classifier"]
    cfg: Published
    weights: Published

    @property
    def network(self) -> str:
        return self.cfg.name.removesuffix(".cfg")

    @property
    def files(self) -> list[Published]:
        return [self.cfg, self.weights, *([IMAGENET_NAMES] if self.kind == "classifier" else [])]

    @property
    def layers(self) -> int | None:
        """How many layers a backbone covers."""
        return int(self.name.rpartition(".")[2]) if self.kind == "backbone" else None


def _cfg(stem: str, site: str = _CFG) -> Published:
    return Published(f"{stem}.cfg", (site,), packaged=stem in _PACKAGED)


def _detector(name: str, sites: tuple[str, ...], size: int, checksum: str = "") -> Entry:
    return Entry(name, "detector", _cfg(name), Published(f"{name}.weights", sites, size, checksum))


def _backbone(name: str, of: str, site: str, size: int) -> Entry:
    return Entry(name, "backbone", _cfg(of), Published(name, (site,), size))


def _classifier(name: str, stem: str, cfg_site: str, size: int) -> Entry:
    weights = Published(f"{stem}.weights", (_PJREDDIE,), size)
    return Entry(name, "classifier", _cfg(stem, cfg_site), weights)


# The checksums are those that the OpenVINO model zoo, OpenCV's samples and hank-ai publish.
# yolov3-tiny's was measured on a copy that has hank-ai's MD5.
_ENTRIES = [
    _detector(
        "yolov4-tiny",
        (_V4_PRE, _HANK),
        24_251_276,
        "sha256:cf9fbfd0f6d4869b35762f56100f50ed05268084078805f0e7989efe5bb8ca87",
    ),
    _detector(
        "yolov4",
        (_V3_OPTIMAL,),
        257_717_640,
        "sha256:e8a4f6c62188738d86dc6898d82724ec0964d0eb9d2ae0f0a9d53d65d108d562",
    ),
    _detector("yolov7-tiny", (f"{_RELEASES}yolov4/",), 24_967_560),
    _detector(
        "yolov3-tiny",
        (_PJREDDIE, _HANK),
        35_434_956,
        "sha256:dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c",
    ),
    _detector(
        "yolov3", (_PJREDDIE, _HANK), 248_007_048, "sha1:520878f12e97cf820529daea502acca380f1cb8e"
    ),
    _detector(
        "yolov2-tiny",
        (_PJREDDIE,),
        44_948_600,
        "sha384:48109100a3414fce39d57c8dd1feaee8714423e473f9d4dfd2cf8e1aa23f7e0e"
        "5920b9362ad7e3c804f24522e06fe536",
    ),
    _detector("yolov2", (_PJREDDIE, _HANK), 203_934_264, "md5:70d89ba2e180739a1c700a9ff238e354"),
    _backbone("yolov4-tiny.conv.29", "yolov4-tiny", _V4_PRE, 19_789_716),
    _backbone("yolov4.conv.137", "yolov4", _V3_OPTIMAL, 170_038_676),
    _backbone("darknet53.conv.74", "yolov3", _PJREDDIE, 162_482_580),
    # AlexeyAB's cfgs of these two names take weights of the same size, but compute something else.
    _classifier("darknet19", "darknet19", _PJREDDIE_CFG, 83_427_124),
    _classifier("darknet-reference", "darknet", _PJREDDIE_CFG, 29_293_940),
    _classifier("tiny-darknet", "tiny", _CFG, 4_185_972),
]
MODELS = {entry.name: entry for entry in _ENTRIES}
IMAGENET_NAMES = Published("imagenet.shortnames.list", (_CFG,))
