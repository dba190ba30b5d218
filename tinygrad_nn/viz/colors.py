"""One palette for all pictures and plots. Its blue and orange suit colour-blind readers."""

WHITE, INK, FAINT, LINE, FRAME = "#ffffff", "#1f2933", "#4d5866", "#8793a1", "#f7f8fa"
PARAMETER, INPUT, OPERATION, LAYER = "#cfe3fa", "#d3efd9", "#e9ecf0", "#e4dcf7"
POSITIVE, NEGATIVE = "#2166ac", "#d6551d"
GRADIENT, NOT_FINITE = "#ffb25e", "#ff8fa3"

CLASSES = [
    *("#2f7ec7", "#ef8a2b", "#3aa56f", "#d1495b", "#8e6bbf"),
    *("#8c6239", "#e583c1", "#6b7785", "#b5b82e", "#29b6c9"),
]


def of_class(index: int) -> str:
    return CLASSES[index % len(CLASSES)]


def tint(color: str, strength: float) -> str:
    """The colour that lies `strength` of the way from white to `color`.

    >>> tint("#ff0000", 0.2)
    '#ffcccc'
    """
    channels = bytes.fromhex(color.removeprefix("#"))
    return "#" + bytes(round(255 + (channel - 255) * strength) for channel in channels).hex()
