"""Parses a script into statements, with tree-sitter-bash."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import tree_sitter
import tree_sitter_bash
from tree_sitter import Node

from ...findings import BadInput
from ..limits import Budget
from .tokens import Argument, Assignment, Calculation, Outline, Redirection, Token, Tokenizer
from .words import Text, Word, literal

PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


@dataclass(slots=True)
class Simple:
    tokens: list[Token]


@dataclass(slots=True)
class Block:
    body: list[Chain]
    is_subshell: bool


@dataclass(slots=True)
class If:
    # Each condition with its body. That of `else` is empty.
    branches: list[tuple[list[Chain], list[Chain]]]


@dataclass(slots=True)
class Choice:
    patterns: list[Word]
    body: list[Chain]
    terminator: str


@dataclass(slots=True)
class Case:
    subject: Word
    choices: list[Choice]


@dataclass(slots=True)
class For:
    name: str
    # None stands for the arguments.
    values: list[Word] | None
    body: list[Chain]


@dataclass(slots=True)
class CountingFor:
    header: Word
    body: list[Chain]


@dataclass(slots=True)
class While:
    condition: list[Chain]
    body: list[Chain]
    is_until: bool


@dataclass(slots=True)
class Function:
    name: str
    body: list[Chain]


Statement = Simple | Block | If | Case | For | CountingFor | While | Function


@dataclass(slots=True)
class Stage:
    statement: Statement
    line: int
    redirections: list[Redirection] = field(default_factory=list)


@dataclass(slots=True)
class Pipeline:
    # The && or || before it.
    operator: str = ""
    is_negated: bool = False
    stages: list[Stage] = field(default_factory=list)


@dataclass(slots=True)
class Chain:
    pipelines: list[Pipeline]
    is_background: bool = False


@dataclass
class Script:
    chains: list[Chain] = field(default_factory=list)
    # Lines that are no shell and cannot matter, such as prose or a command's output.
    skipped: list[int] = field(default_factory=list)
    mended: list[int] = field(default_factory=list)


_JOINTS = {"list", "pipeline", "redirected_statement"}
NAMES_A_SERVER = re.compile(r"(vllm|spark) serve|llama-server|openai\.api_server|(docker|podman|ollama) run")
_SHAPES_THE_SCRIPT = re.compile(
    r"^[ \t]*+(\w+\+?=|(export|if|then|elif|else|fi|do|done|case|esac)\b|[{}]$|\w+ ?\(\))", re.MULTILINE
)


def word_of(token: Token) -> Word:
    """Gives a token as an ordinary word."""
    if isinstance(token, Assignment):
        return (Text(token.head), *token.value)
    return token.word if isinstance(token, Argument) else ()


def _simple(tokens: list[Token], line: int) -> Stage:
    redirections = [token for token in tokens if isinstance(token, Redirection)]
    return Stage(Simple([token for token in tokens if not isinstance(token, Redirection)]), line, redirections)


class _Builder:
    """Turns the grammar's tree for one outline into statements."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline

    @cached_property
    def starts(self) -> list[int]:
        """Gives the place of each piece in the text that the grammar reads."""
        return [0, *itertools.accumulate(len(piece) + 1 for piece in self.outline.pieces[:-1])]

    def line(self, node: Node) -> int:
        return self.outline.lines[bisect.bisect_right(self.starts, node.start_byte) - 1]

    def follows_negation(self, node: Node) -> bool:
        at, count = bisect.bisect_right(self.starts, node.start_byte) - 1, 0
        while count < at and self.outline.pieces[at - count - 1] == "!":
            count += 1
        return count % 2 == 1

    def refusal(self, node: Node) -> BadInput:
        return BadInput(f"line {self.line(node)} is not valid shell.")

    def token(self, node: Node | None) -> Token:
        assert node is not None
        if not (match := re.fullmatch(rb"<?w(\d+)", (node.text or b"").strip())):
            raise self.refusal(node)
        return self.outline.tokens[int(match[1])]

    def words(self, node: Node, name: str) -> list[Word]:
        return [word_of(self.token(each)) for each in node.children_by_field_name(name)]

    def chains(self, nodes: list[Node]) -> list[Chain]:
        found: list[Chain] = []
        for node in nodes:
            if node.is_named:
                found.append(self.chain(node))
            elif node.type == "&" and found:
                found[-1].is_background = True
        return found

    def chain(self, root: Node) -> Chain:
        """Takes the leaves in their order, as the grammar binds `|` and redirections otherwise than bash."""
        pipelines, pending = [Pipeline()], [root]
        while pending:
            node, last = pending.pop(), pipelines[-1]
            if node.type in _JOINTS:
                pending += reversed(node.children)
            elif node.type in ("&&", "||"):
                pipelines.append(Pipeline(node.type))
            elif node.type == "file_redirect":
                if not last.stages or not isinstance(redirection := self.token(node), Redirection):
                    raise self.refusal(node)
                last.stages[-1].redirections.append(redirection)
            elif node.is_named:
                last.is_negated = last.is_negated or self.follows_negation(node)
                last.stages.append(self.stage(node))
        return Chain(pipelines)

    def stage(self, node: Node) -> Stage:
        line = self.line(node)
        if node.type != "command":
            return Stage(self.compound(node), line)
        return _simple([self.token(child) for child in node.children], line)

    def compound(self, node: Node) -> Statement:
        if node.type in ("compound_statement", "subshell"):
            return Block(self.chains(node.children), node.type == "subshell")
        if node.type == "if_statement":
            return If(list(self.branches(node)))
        if node.type == "case_statement":
            choices = [self.choice(child) for child in node.children if child.type == "case_item"]
            return Case(self.words(node, "value")[0], choices)
        if (body := node.child_by_field_name("body")) is None:
            raise self.refusal(node)
        if node.type == "function_definition":
            return Function(literal(self.words(node, "name")[0]) or "", [self.chain(body)])
        if node.type == "while_statement":
            condition = self.chains(node.children_by_field_name("condition"))
            return While(condition, self.chains(body.children), node.children[0].type == "until")
        if node.type != "for_statement":
            raise self.refusal(node)
        variable = self.token(node.child_by_field_name("variable"))
        if isinstance(variable, Calculation):
            return CountingFor(variable.expression, self.chains(body.children))
        values = self.words(node, "value") or None
        return For(literal(word_of(variable)) or "", values, self.chains(body.children))

    def branches(self, node: Node) -> Iterator[tuple[list[Chain], list[Chain]]]:
        clauses = [child for child in node.children if child.type in ("elif_clause", "else_clause")]
        own = [child for child in node.children if child.type not in ("elif_clause", "else_clause")]
        for children in (own, *(clause.children for clause in clauses)):
            then = next((at for at, child in enumerate(children) if child.type == "then"), 0)
            yield self.chains(children[:then]), self.chains(children[then:])

    def choice(self, node: Node) -> Choice:
        children = node.children
        start = next(at for at, child in enumerate(children) if child.type == ")")
        return Choice(self.words(node, "value"), self.chains(children[start:]), children[-1].type)

    def parse(self) -> list[Chain]:
        pieces, tokens = self.outline.pieces, self.outline.tokens
        if not self.outline.is_closed:
            raise BadInput(f"the block that starts on line {self.outline.lines[0]} is never closed.")
        # Most lines are nothing but words, and need no grammar.
        if len(pieces) == len(tokens) + (pieces[-1] == "\n"):
            return [Chain([Pipeline(stages=[_simple(tokens, self.outline.lines[0])])])]
        # The grammar lets only `;;` end the last choice of a case, where all three endings mean the same.
        text = re.sub(r"(?:;;&|;&)(?=\s*esac)", lambda end: ";;".ljust(len(end[0])), " ".join(self.outline.pieces))
        # Nor does it let `!` stand before a block.
        node = PARSER.parse(f"{text.replace('!', ' ')}\n".encode()).root_node
        if not node.has_error:
            return self.chains(node.children)
        while not node.is_error and (inner := next((child for child in node.children if child.has_error), None)):
            node = inner
        raise self.refusal(node)


def parse(text: str, budget: Budget, first_line: int = 1) -> Script:
    tokenizer = Tokenizer(text, budget, first_line)
    script = Script(mended=tokenizer.mended)
    while tokenizer.at < len(text):
        outline = tokenizer.outline()
        if not outline.tokens and set(outline.pieces) <= {"\n"}:
            continue
        try:
            script.chains += _Builder(outline).parse()
        except BadInput:
            if NAMES_A_SERVER.search(outline.source) or _SHAPES_THE_SCRIPT.search(outline.source):
                raise
            # The grammar's search for a way on is its slowest work.
            budget.step(20 * len(outline.pieces))
            script.skipped.append(outline.lines[0])
    return script
