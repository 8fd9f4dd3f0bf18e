"""Values as short texts."""

from gristmill.errors import printable


def one_line(text: str) -> str:
    """Users' text must not steer a terminal, nor pass for a line of ours."""
    for character in "\n\t\u2028\u2029":
        text = text.replace(character, character.encode("unicode_escape").decode())
    return printable(text)


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"
