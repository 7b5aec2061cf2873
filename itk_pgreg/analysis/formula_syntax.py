"""From the text of a formula to a tree. Nothing in the text is ever run.

sum     = product { ("+" | "-") product }
product = signed { ("*" | "/") signed }
signed  = ("+" | "-") signed | atom [ "^" number ]
atom    = number [ unit ] | name | name "(" argument { "," argument } ")" | "(" sum ")"
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

LONGEST, DEEPEST = 2000, 30
"""The limits on a formula's characters, and on its nesting."""
UNITS = ("mm", "deg", "degrees", "°")
_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?=(?:mm|deg|degrees)?(?![\w.])))
      | (?P<name>\w[\w.'’′]*|°)
      | ["“„](?P<quoted>[^"“”]*)["”“] | ['‘](?P<single>[^'’]*)['’]
      | (?P<sign>[-+*/^(),;=−–×÷])
      | (?P<end>\Z)
      | (?P<other>.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_TYPED = {";": ",", "−": "-", "–": "-", "×": "*", "÷": "/"}


class Mistake(Exception):
    """What is wrong `at` an index of a formula's text."""

    def __init__(self, cause: str, at: int) -> None:
        self.cause, self.at = cause, at

    def shown_in(self, text: str) -> str:
        """On one line, since that is what a message has."""
        before, after = text[: self.at], text[self.at :]
        before, after = "..." * (len(before) > 40) + before[-40:], after[:30] + "..." * (len(after) > 30)
        return f"{self.cause}, at character {self.at + 1}: " + " ".join(f"{before} >>> {after}".split())


@dataclass(frozen=True)
class Node:
    """A token, or a branch of the tree.

    Attributes
    ----------
    kind : ``number``, ``name``, ``call``, ``sum``, ``product``, ``signed`` or ``power``.
    text : as it was written; of a call, the function's name.
    at : where it starts.
    role : what comes before it: the operator in a sum or a product, or an argument's keyword.
    """

    kind: str
    text: str
    at: int
    parts: tuple[Node, ...] = ()
    role: str = ""
    unit: str = ""


def parse(text: str) -> Node:
    """Raises a `Mistake`."""
    if len(text) > LONGEST:
        raise Mistake(f"longer than the limit of {LONGEST} characters; give parts of it names of their own", LONGEST)
    return _Parser(text).whole()


def _tokens(text: str) -> list[Node]:
    tokens: list[Node] = []
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup or ""
        word, at = match[kind], match.end() - len(match[0].lstrip())
        if kind == "other":
            unclosed = word in "\"'“„‘"
            raise Mistake("this quotation mark is never closed" if unclosed else f"{word!r} has no meaning here", at)
        word = _TYPED.get(word, word) if kind == "sign" else word
        tokens.append(Node("name" if kind in ("quoted", "single") else kind, word, at))
    return tokens


class _Parser:
    def __init__(self, text: str) -> None:
        self._ahead, self._depth = _tokens(text)[::-1], 0

    @property
    def _next(self) -> Node:
        return self._ahead[-1]

    def _take(self, signs: Collection[str]) -> Node | None:
        return self._ahead.pop() if self._next.kind == "sign" and self._next.text in signs else None

    def whole(self) -> Node:
        self._take("=")  # as in a spreadsheet
        tree = self._sum()
        if self._next.kind != "end":
            causes = {")": "this bracket was never opened", ",": "a comma is out of place; decimals take a point"}
            raise self._unexpected(causes)
        return tree

    def _unexpected(self, causes: dict[str, str]) -> Mistake:
        otherwise = "expected an operator or a comma; a name with spaces or signs in it needs quotes"
        return Mistake(causes.get(self._next.text, otherwise), self._next.at)

    def _chain(self, kind: str, signs: str, part: Callable[[], Node]) -> Node:
        """Flat, so that a long sum is not a deep tree."""
        parts = [part()]
        while sign := self._take(signs):
            parts.append(replace(part(), role=sign.text))
        return Node(kind, "", parts[0].at, tuple(parts)) if len(parts) > 1 else parts[0]

    def _sum(self) -> Node:
        return self._chain("sum", "+-", lambda: self._chain("product", "*/", self._signed))

    def _signed(self) -> Node:
        if self._depth > DEEPEST:
            raise Mistake(f"nested deeper than the limit of {DEEPEST}", self._next.at)
        self._depth += 1
        if sign := self._take("+-"):
            node = Node("signed", sign.text, sign.at, (self._signed(),))
        else:
            node = self._atom()
            if self._take("^"):
                if self._next.text not in ("2", "3"):
                    raise Mistake("a power must be 2 or 3", self._next.at)
                node = Node("power", self._ahead.pop().text, node.at, (node,))
        self._depth -= 1
        return node

    def _atom(self) -> Node:
        if bracket := self._take("("):
            inner = self._sum()
            self._close(bracket)
            return inner
        if self._next.kind not in ("name", "number"):
            raise Mistake("expected a name, a number or a bracket", self._next.at)
        word = self._ahead.pop()
        if word.kind == "number" and self._next.kind == "name" and self._next.text in UNITS:
            return replace(word, unit=self._ahead.pop().text)
        if word.kind == "number" or not (bracket := self._take("(")):
            return word
        arguments = [self._argument()]
        while self._take(","):
            arguments.append(self._argument())
        self._close(bracket)
        return replace(word, kind="call", parts=tuple(arguments))

    def _argument(self) -> Node:
        argument = self._sum()
        if argument.kind == "name" and self._take("="):
            return replace(self._sum(), role=argument.text.casefold() or "=")
        return argument

    def _close(self, bracket: Node) -> None:
        if self._next.kind == "end":
            raise Mistake("this bracket is never closed", bracket.at)
        if not self._take(")"):
            raise self._unexpected({",": "a comma is out of place; decimals take a point"})
