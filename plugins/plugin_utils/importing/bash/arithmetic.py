"""Works out a shell's arithmetic on whole numbers of 64 bits."""

import operator
import re
from collections.abc import Callable

from tree_sitter import Node

from .. import holes
from .syntax import PARSER
from .variables import Variables

_MAX_LENGTH = 300
# The grammar groups `a**b**c` and `-a**b` otherwise than bash.
_MISREAD_POWER = re.compile(r"(\*\*|(^|[^\w\s)])\s*[-~!])\s*(\w+|\(.*\))\s*\*\*")
_TOKEN = re.compile(r"[\w#]+(?:\[[^\]]*\])?|\+\+|--(?![0-9])|\*\*|&&|\|\||(?:<<|>>|[-+*/%&|^<>=!])=?|\S")
_NUMBER = re.compile(r"(-?)(?:([0-9]{1,2})#([0-9a-zA-Z]+)|0[xX]([0-9a-fA-F]+)|0([0-7]*)|([1-9][0-9]*))")


class _Unknown(Exception):
    """The expression has an error, or a value that the text does not give."""


def _quotient(left: int, right: int) -> int:
    """Divides as C does, towards zero."""
    if not right:
        raise _Unknown
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise _Unknown
    return pow(base, exponent, 1 << 64)


_BINARY: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda left, right: left - right * _quotient(left, right),
    "**": _power,
    "<<": lambda left, right: left << (right & 63),
    ">>": lambda left, right: left >> (right & 63),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_UNARY: dict[str, Callable[[int], int]] = {"-": operator.neg, "+": operator.pos, "~": operator.inv, "!": operator.not_}


def _wrapped(number: int) -> int:
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)


def _number(match: re.Match[str]) -> int:
    sign, base, digits, hexadecimal, octal, decimal = match.groups()
    try:
        if base:
            return int(sign + digits, int(base))
        if hexadecimal:
            return int(sign + hexadecimal, 16)
        return int(sign + decimal) if decimal else int(f"{sign}0{octal}", 8)
    except ValueError:
        raise _Unknown from None


def _text(node: Node) -> str:
    return (node.text or b"").decode()


class _Calculator:
    def __init__(self, variables: Variables) -> None:
        self.variables = variables

    def expression(self, text: str) -> int:
        if len(text) > _MAX_LENGTH or holes.has_hole(text):
            raise _Unknown
        text = text.replace('"', "").strip()
        if match := _NUMBER.fullmatch(text or "0"):
            return _wrapped(_number(match))
        if _MISREAD_POWER.search(text):
            raise _Unknown
        self.variables.budget.step(len(text) // 2)
        # Without blanks, the grammar reads `a -1` as two operands and `3==(` as an assignment.
        spaced = " ".join(_TOKEN.findall(text))
        root = PARSER.parse(f"(( {spaced} ))".encode()).root_node
        if root.has_error or root.child_count != 1 or root.children[0].type != "compound_statement":
            raise _Unknown
        with self.variables.budget.nested():
            return self.last(root.children[0])

    def last(self, node: Node) -> int:
        values = [self.value(child) for child in node.named_children]
        if not values:
            raise _Unknown
        return values[-1]

    def value(self, node: Node) -> int:
        children = node.children
        if node.type == "number" and (match := _NUMBER.fullmatch(_text(node))):
            return _wrapped(_number(match))
        if node.type in ("variable_name", "subscript"):
            name, key = self.place(node)
            return self.expression(self.variables.find(name).items.get(key, "0"))
        if node.type == "parenthesized_expression":
            return self.last(node)
        if node.type == "ternary_expression":
            return self.value(children[2] if self.value(children[0]) else children[4])
        if node.type == "binary_expression":
            return self.binary(children[0], children[1].type, children[2])
        if node.type == "postfix_expression":
            before = self.value(children[0])
            self.store(children[0], before + (1 if children[1].type == "++" else -1))
            return before
        if node.type == "unary_expression":
            return self.unary(children[0].type, children[1])
        raise _Unknown

    def unary(self, sign: str, operand: Node) -> int:
        if sign in ("++", "--"):
            return self.store(operand, self.value(operand) + (1 if sign == "++" else -1))
        if sign in _UNARY:
            return _wrapped(_UNARY[sign](self.value(operand)))
        raise _Unknown

    def binary(self, left: Node, sign: str, right: Node) -> int:
        if sign == "&&":
            return int(bool(self.value(left) and self.value(right)))
        if sign == "||":
            return int(bool(self.value(left) or self.value(right)))
        if sign == "=":
            return self.store(left, self.value(right))
        if sign in _BINARY:
            return _wrapped(_BINARY[sign](self.value(left), self.value(right)))
        if sign[:-1] in _BINARY:
            return self.store(left, _BINARY[sign[:-1]](self.value(left), self.value(right)))
        raise _Unknown

    def place(self, node: Node) -> tuple[str, str]:
        if not (match := re.fullmatch(r"([A-Za-z_]\w*)(?:\[(.+)\])?", _text(node))):
            raise _Unknown
        if match[2] and self.variables.find(match[1]).is_associative:
            return match[1], match[2]
        return match[1], str(self.expression(match[2] or "0"))

    def store(self, node: Node, number: int) -> int:
        name, key = self.place(node)
        self.variables.set(name, str(_wrapped(number)), key)
        return _wrapped(number)


_ASSIGNED = re.compile(r"\b([A-Za-z_]\w*)\s*(?:[-+*/%&|^]?=(?!=)|\+\+|--)|(?:\+\+|--)\s*([A-Za-z_]\w*)")


def calculate(expression: str, variables: Variables) -> int | None:
    """Gives the expression's value. If that is unknown, so are the variables that it assigns."""
    try:
        return _Calculator(variables).expression(expression)
    except _Unknown:
        for before, after in _ASSIGNED.findall(expression[:_MAX_LENGTH]):
            variables.set(before or after, holes.OUTPUT)
        return None
