"""Write a `Diagram` in Graphviz's language, and have Graphviz lay it out."""

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tinygrad_nn.support.text import suggest
from tinygrad_nn.viz import colors
from tinygrad_nn.viz.diagram import Box, Diagram

if TYPE_CHECKING:
    from graphviz import Digraph

SANS = "Helvetica,Arial,sans-serif"
MONO = "Menlo,Consolas,DejaVu Sans Mono,monospace"
DIRECTIONS = {"down": "TB", "right": "LR"}


class NoLayoutError(ImportError):
    """Neither Graphviz's `dot` program nor pygraphviz can be used."""


def to_dot(diagram: Diagram) -> str:
    """The DOT source. In an SVG made from it, box i has the id `box{i}`, arrow i `arrow{i}`."""
    import graphviz

    if diagram.direction not in DIRECTIONS:
        hint = suggest(str(diagram.direction), DIRECTIONS)
        raise ValueError(f"Unknown direction {diagram.direction!r}. {hint}")
    font = {"fontname": SANS, "fontsize": "12", "fontcolor": colors.INK}
    graph = graphviz.Digraph(
        graph_attr={**font, "rankdir": DIRECTIONS[diagram.direction], "pad": "0.15"},
        node_attr={**font, "color": colors.LINE},
        edge_attr={**font, "arrowsize": "0.7"},
    )
    graph.attr(nodesep="0.25", ranksep="0.4", outputorder="edgesfirst")
    if diagram.keep_order:
        graph.attr(ordering="out")
    if diagram.is_tangled:
        graph.attr(nslimit="0", splines="line")
    if any(box.position for box in diagram.boxes):
        graph.attr(layout="neato")  # the layout that leaves boxes where they are put
        if any(box.shape == "circle" for box in diagram.boxes):  # neurons, joined by plain lines
            graph.edge_attr["arrowhead"] = "none"
        else:  # cards move apart if the fonts are larger than expected, and arrows go round them
            graph.attr(overlap="scalexy", sep="+7", splines="true", esep="+6")

    _add_boxes(graph, dict(enumerate(diagram.boxes)), depth=0)
    heads = {arrow.head for arrow in diagram.arrows}
    for index, arrow in enumerate(diagram.arrows):
        graph.edge(
            f"box{arrow.tail}",
            f"box{arrow.head}",
            label=f"<  {_escape(arrow.label)}  >" if arrow.label else None,
            id=f"arrow{index}",
            weight="4" if arrow.tail in heads else None,  # keeps the main chain straight
            minlen=str(arrow.span) if arrow.span > 1 else None,
            color=arrow.color,
            penwidth=f"{arrow.width:.2f}",
            style="dashed" if arrow.dashed else None,
        )
    if diagram.legend or diagram.caption:
        graph.attr(label=f"<{_footer(diagram)}>")  # last, or the clusters would inherit it
    return graph.source


def render(source: str, format: str) -> bytes:
    """Lay out DOT source as "svg", "png" or "pdf", with pygraphviz or else the `dot` program."""
    import graphviz

    if format == "png":  # sharp enough for a slide
        source = source.replace("{", "{ dpi=144", 1)
    try:
        import pygraphviz

        return pygraphviz.AGraph(string=source).draw(format=format, prog="dot")
    except (ImportError, OSError, ValueError):  # absent, or built without this format
        try:
            return graphviz.pipe("dot", format, source.encode(), quiet=True)
        except (graphviz.ExecutableNotFound, graphviz.CalledProcessError, OSError) as error:
            raise NoLayoutError(
                "Laying out a picture needs a working Graphviz. Run `pip install pygraphviz`, or "
                "install the `dot` program (`apt install graphviz`, `brew install graphviz`). "
                "Printing it, or saving it as .txt, needs neither."
            ) from error


def _escape(text: str) -> str:
    """Graphviz reads both HTML's markup and its own backslash codes in a label."""
    visible = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return html.escape(visible).replace("\\", "\\\\") or " "


def _lines(text: str) -> str:
    return "<br/>".join(map(_escape, text.split("\n")))


def _faint(text: str) -> str:
    return f'<font color="{colors.FAINT}" point-size="11">{_lines(text)}</font>'


def _table(rows: list[str], style: str = 'border="0" cellpadding="0"') -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table {style} cellborder="0" cellspacing="0">{body}</table>'


def _add_boxes(graph: "Digraph", boxes: dict[int, Box], depth: int) -> None:
    clusters: dict[str, dict[int, Box]] = {}
    for index, box in boxes.items():
        if len(box.cluster) > depth and not box.position:
            clusters.setdefault(box.cluster[depth], {})[index] = box
        else:
            graph.node(f"box{index}", id=f"box{index}", **_attributes(box, f"box{index}"))
    for name, members in clusters.items():
        with graph.subgraph(name=f"cluster_{depth}_{min(members)}") as frame:
            frame.attr(label=f"<<b>{_escape(name)}</b>>", labeljust="l", labelloc="t")
            frame.attr(style="rounded,filled", fillcolor=colors.FRAME, color="#c9d0d9")
            _add_boxes(frame, members, depth + 1)


def _attributes(box: Box, key: str) -> dict[str, str]:
    title = _escape(box.title)
    if box.shape == "card":
        look = {"shape": "plain", "label": f"<{_card(box, key)}>"}
    elif box.shape == "text":
        lines = [f"<td><b>{title}</b></td>", f"<td>{_faint(box.note)}</td>"]
        look = {"shape": "plain", "label": f"<{_table(lines if box.note else lines[:1])}>"}
    else:
        look = {"label": f"<{title}>", "style": "rounded,filled", "fillcolor": box.fill}
        if box.shape == "circle":
            look.update(shape="circle", width="0.46", fixedsize="true", color=colors.FAINT)
        else:
            look.update(shape="box", width="0.35", height="0.28", margin="0.08,0.02")
    if box.position:
        look["pos"] = "{:.3f},{:.3f}!".format(*box.position)
    return look


def _card(box: Box, key: str) -> str:
    note = f"  {_faint(box.note)}" if box.note else ""
    has_maps = any(row.heat_map for row in box.rows)
    across = f'colspan="{2 + has_maps}"'
    rows = [f'<td {across} bgcolor="{box.fill}"><b>{_escape(box.title)}</b>{note}</td>']
    for index, row in enumerate(box.rows):
        # Graphviz keeps a cell's id in the SVG only if it has a tooltip, and 2.42 a target too.
        look = f'align="left" balign="left" bgcolor="{row.fill}" tooltip=" " target="_self"'
        cells = {"label": _faint(row.label)}
        if has_maps:
            cells["map"] = _patches([[(3, color) for color in line] for line in row.heat_map], 3)
        cells["row"] = f'<font face="{MONO}" point-size="11">{_lines(row.text)}</font>'
        rows.append("".join(f'<td id="{key}-{k}{index}" {look}>{v}</td>' for k, v in cells.items()))
    if box.bar:
        bar = [(max(1, round(share * 130)), color) for share, color in box.bar]
        rows.append(f"<td {across}>{_patches([bar], 8)}</td>")
    return _table(rows, f'border="1" cellpadding="4" bgcolor="{colors.WHITE}"')


def _patches(rows: Sequence[Sequence[tuple[int, str]]], height: int) -> str:
    """Rows of coloured rectangles, each given by its width and colour."""
    if not rows:
        return ""
    height = height if len(rows) > 1 else max(height, 8)
    cell = f'<td width="{{}}" height="{height}" bgcolor="{{}}"></td>'
    size = f'width="{sum(width for width, _ in rows[0])}" height="{height * len(rows)}"'
    cells = ["".join(cell.format(*patch) for patch in row) for row in rows]
    return _table(cells, f'border="0" cellpadding="0" {size} fixedsize="true"')


def _footer(diagram: Diagram) -> str:
    entries = [
        f"<td>{_patches([[(13, color)]], 13)}</td><td>{_faint(meaning + '  ')}</td>"
        for color, meaning in diagram.legend
    ]
    parts = [_table(["".join(entries)], 'border="0" cellpadding="3"')] if entries else []
    parts += [_faint(diagram.caption)] if diagram.caption else []
    return _table(['<td height="10"></td>', *(f"<td>{part}</td>" for part in parts)])
