from xml.etree import ElementTree

import pytest


@pytest.fixture
def svg_texts():
    """The strings that a picture shows, once Graphviz has laid it out."""

    def texts(picture):
        root = ElementTree.fromstring(picture.svg())
        return [text.text for text in root.iter("{http://www.w3.org/2000/svg}text")]

    return texts


@pytest.fixture
def awkward_names():
    return [
        *("<lambda>", r"\nabla", r"\N\G", "x<0", "权重", "a|b", 'say "hi"', "it's", "end\\"),
        *("&amp;", "{a}", "</script>", "<b>bold</b>", "{{data}}", "<!--"),
    ]
