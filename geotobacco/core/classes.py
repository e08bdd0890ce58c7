"""The values in a class raster or a mask, and the names that people give them."""

SOIL, CROP, WEED, NO_DATA = 0, 1, 2, 255
CLASS_NAMES = ("soil", "crop", "weed")
COLOURS = {SOIL: (196, 172, 136), CROP: (27, 138, 72), WEED: (230, 30, 120)}

_OTHER_NAMES = {
    SOIL: ("background", "land", "ground", "土壤", "背景"),
    CROP: ("crops", "tobacco", "烟草", "作物"),
    WEED: ("weeds", "杂草"),
}
_BY_NAME = {
    name: value
    for value, others in _OTHER_NAMES.items()
    for name in (CLASS_NAMES[value], str(value), *others)
}


def class_value(name: object) -> int | None:
    """The class that a label names, in any letter case, or None."""
    return _BY_NAME.get(str(name).strip(" _\t").casefold().removesuffix(".0"))
