"""Cuts a script into outlines for the grammar: keywords and operators, with a numbered name in place of each word."""

import re
from dataclasses import dataclass, field

from .. import holes
from ..limits import Budget, OverLimit, check_count
from . import pasted
from .words import HERE_DOCUMENT, WORD_END, Parameter, Text, Word, WordReader, literal

MAX_PIPES = 100


@dataclass(slots=True)
class Argument:
    word: Word


@dataclass(slots=True)
class Assignment:
    """Stands for `NAME[INDEX]+=VALUE`, which is an ordinary word after a command's name."""

    head: str
    name: str
    index: Word | None
    appends: bool
    value: Word = ()
    # An array's values, each with the key that is written before it, if any.
    elements: list[tuple[Word | None, Word]] | None = None


@dataclass(slots=True)
class Redirection:
    descriptor: str
    operator: str
    target: Word = ()


@dataclass(slots=True)
class Test:
    """Holds the words between `[[` and `]]`."""

    words: list[Word]


@dataclass(slots=True)
class Calculation:
    """Holds what is between `((` and `))`."""

    expression: Word


Token = Argument | Assignment | Redirection | Test | Calculation


@dataclass
class Outline:
    """Holds one whole command of the top level, in which `w7` stands for `tokens[7]`."""

    pieces: list[str] = field(default_factory=list)
    # The line of each piece.
    lines: list[int] = field(default_factory=list)
    tokens: list[Token] = field(default_factory=list)
    source: str = ""
    is_closed: bool = True


_OPENERS = {"if", "case", "for", "select", "while", "until", "{", "("}
_CLOSERS = {"fi", "esac", "done", "}", ")"}
_KEYWORDS = (_OPENERS | _CLOSERS | {"then", "elif", "else", "do", "!", "function"}) - {"(", ")"}
_BEFORE_A_NAME = {"case", "for", "select", "function", "in"}
_SPECIAL_WORDS = _KEYWORDS | {"in", "time"}
_PLAIN_WORD = re.compile(r"([\w/.,:@%+-]++)(?: ++|(?=\n))")
_SPACE = re.compile(rf"{pasted.BLANK}+|#.*")
_OPERATOR = re.compile(r";;&|;;|;&|&&|\|\||\|&|[;&|()]")
_REDIRECTION = re.compile(rf"(\d?)(<<<|&>>?|>>|[<>]&|>\||<>|[<>]){pasted.BLANK}*")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:\[([^\]\n]{1,200})\])?(\+?)=", re.ASCII)
_KEY = re.compile(r"\[([^\]\n]{1,200})\]=")
_TEST_START = re.compile(r"\[\[(?=\s)")
_TEST_OPERATOR = re.compile(r"&&|\|\||[()<>;&|]")
_PROCESS = re.compile(r"[<>]\(")
_BLANK, _NO_END = re.compile(r"\s"), re.compile(r"(?!)")
_EMPTY_PARENTHESES = re.compile(r"\([ \t]*\)")
_SEMICOLON = re.compile(r"[ \t]*;?")


class Tokenizer(WordReader):
    def __init__(self, text: str, budget: Budget, first_line: int = 1) -> None:
        super().__init__(text, budget, first_line)
        # Lines after which a command goes on only because it was mended.
        self.mended: list[int] = []
        self._capitalized_functions = set(re.findall(r"\b([A-Z][a-z]*) ?(?:\(\)|\{)", text))
        self._has_prompts = False
        self._documents: list[tuple[re.Match[str], Redirection]] = []
        self._outline = Outline()
        # What has been opened and not yet closed.
        self._open: list[str] = []
        self._is_command_start, self._is_in_pattern = True, False
        # How many the current line and the current command have.
        self._pipes, self._words = 0, 0

    def outline(self) -> Outline:
        """Reads the next command of the top level."""
        self._outline, self._open, self._is_command_start = Outline(), [], True
        self._is_in_pattern = False
        self._skip_prompt_or_prose()
        start = self.at
        while self.at < len(self.text):
            if self._plain_argument() or self.take(_SPACE) or self._continuation():
                continue
            if not self.take_text("\n"):
                self._token()
            elif self._line_ends_outline():
                break
        self._outline.source = self.text[start : self.at]
        self._outline.is_closed = not self._open
        return self._outline

    def _plain_argument(self) -> bool:
        """Reads in one go the commonest kind of word, which needs none of the checks in `_token`."""
        match = _PLAIN_WORD.match(self.text, self.at)
        if not match or match[1] in _SPECIAL_WORDS:
            return False
        self.budget.step()
        self._add_token(Argument((Text(match[1]),)), self.line)
        self.at = match.end()
        return True

    def _skip_prompt_or_prose(self) -> None:
        if self.take(pasted.PROMPT):
            self._has_prompts = True
        elif (prose := pasted.PROSE.match(self.text, self.at)) and prose["first"] not in self._capitalized_functions:
            self.at = prose.end()

    def _continuation(self) -> bool:
        line = self.line
        if not (match := self.take(pasted.CONTINUATION)):
            return False
        if self.take(pasted.COMMENTS_IN_COMMAND) or match["after"]:
            self.mended.append(line)
        self.take(pasted.SECOND_PROMPT if self._has_prompts else pasted.SECOND_PROMPT_AND_FLAG)
        return True

    def _line_ends_outline(self) -> bool:
        line = self.line - 1
        for opening, redirection in self._documents:
            redirection.target = self.here_document(opening)
        self._documents = []
        self.take(pasted.EMPTY_LINES)
        last = self._last()
        if last.startswith("w") and last[1:].isdigit() and pasted.FLAG.match(self.text, self.at):
            self.mended.append(line)
            return False
        if last in ("&&", "||", "|", "|&", "()") or self._last(2) == "function":
            return False
        self._add("\n")
        return not self._open

    def _last(self, back: int = 1) -> str:
        pieces = self._outline.pieces
        return pieces[-back] if len(pieces) >= back else ""

    def _add(self, piece: str) -> None:
        """Adds a keyword or an operator."""
        is_before_pattern = self._is_in_pattern and piece == "("
        if piece in ("in", ";;", ";&", ";;&", ")", "esac"):
            self._is_in_pattern = piece not in (")", "esac") and self._open[-1:] == ["case"]
        if piece in _OPENERS and not is_before_pattern:
            self._open.append(piece)
            self.budget.check_depth(len(self._open))
        elif piece in _CLOSERS and self._open and (piece != ")" or self._open[-1] == "("):
            self._open.pop()
        if piece in ("|", "|&"):
            self._pipes += 1
            self.budget.step(self._pipes // 2)
        elif piece == "\n":
            self._pipes = 0
        # The grammar's time grows with the square of a pipeline's length.
        if self._pipes > MAX_PIPES:
            raise OverLimit(f"line {self.line} goes beyond the limit of {MAX_PIPES} pipes.")
        self._words = 0
        self._outline.pieces.append(piece)
        self._outline.lines.append(self.line - (piece == "\n"))
        self._is_command_start = piece not in _BEFORE_A_NAME

    def _add_token(self, token: Token, line: int) -> None:
        outline, last = self._outline, self._last()
        # Only a block's redirection is shown as one: the grammar takes the words after a command's for its targets.
        is_of_block = isinstance(token, Redirection) and (last in _CLOSERS or last.startswith("<"))
        outline.pieces.append(f"{'<' * is_of_block}w{len(outline.tokens)}")
        outline.lines.append(line)
        self._words += 1
        check_count(self._words)
        outline.tokens.append(token)
        self._is_command_start = False

    def _token(self) -> None:
        self.budget.step()
        line = self.line
        if (self._is_command_start or self._last() == "for") and self.take_text("(("):
            is_loop = self._last() == "for"
            self._add_token(Calculation(self.arithmetic()), line)
            if is_loop:
                self.take(_SEMICOLON)
                self._add(";")
        elif self._is_command_start and self.take(_TEST_START):
            self._add_token(self._test(), line)
        elif redirection := self._redirection():
            self._add_token(redirection, line)
        elif self.take(_EMPTY_PARENTHESES):
            self._add("()")
        elif operator := self.take(_OPERATOR):
            self._add(operator[0])
        elif assignment := self.take(_ASSIGNMENT):
            self._add_token(self._assignment(assignment), line)
        else:
            self._word_or_keyword(line)

    def _word_or_keyword(self, line: int) -> None:
        word = self._argument()
        text, before = literal(word) or "", self._last(2)
        is_after_name = (text, before) in (("in", "for"), ("in", "case"), ("in", "select"), ("{", "function"))
        is_pattern = self._is_in_pattern and text != "esac"
        if is_after_name or (self._is_command_start and text in _KEYWORDS and not is_pattern):
            self._add(text)
        elif word and not (self._is_command_start and text == "time" and not is_pattern):
            self._add_token(Argument(word), line)

    def _argument(self) -> Word:
        """Reads a word, with what a tilde, a typographic dash or a process stands for at its start."""
        if self.take(_PROCESS):
            self.script_in_parentheses()
            return (Text(holes.OUTPUT),)
        word = self.word()
        if not word or not isinstance(word[0], Text) or word[0].is_quoted:
            return word
        text = re.sub("^[\u2013\u2014]", "--", word[0].text)
        if home := re.match(r"(--[\w-]+=|)~(?=/|$)", text):
            return (Text(home[1]), Parameter("HOME", True), Text(text[home.end() :]), *word[1:])
        return (Text(text), *word[1:])

    def _redirection(self) -> Redirection | None:
        if _PROCESS.match(self.text, self.at) or pasted.PLACEHOLDER.match(self.text, self.at):
            return None
        if opening := self.take(HERE_DOCUMENT):
            redirection = Redirection("", "<<")
            self._documents.append((opening, redirection))
            return redirection
        if match := self.take(_REDIRECTION):
            return Redirection(match[1], match[2], self._argument())
        return None

    def _index(self, text: str | None) -> Word | None:
        return None if text is None else WordReader(text, self.budget, self.line).word(_NO_END)

    def _assignment(self, head: re.Match[str]) -> Assignment:
        found, line = Assignment(head[0], head[1], self._index(head[2]), bool(head[3])), self.line
        if not self.take_text("("):
            found.value = self._argument()
            return found
        found.elements = []
        while self._skip_space() and not self.text.startswith((";", "&", "|", "(", ")"), self.at):
            key, start = self.take(_KEY), self.at
            found.elements.append((self._index(key[1] if key else None), self._argument()))
            check_count(len(found.elements))
            if not key and self.at == start:
                break
        self.close(")", "array", line)
        return found

    def _skip_space(self) -> bool:
        """Passes blanks, comments and line ends, and tells whether any text is left."""
        while self.take(_SPACE) or self.take_text("\n") or self.take(pasted.CONTINUATION):
            pass
        return self.at < len(self.text)

    def _test(self) -> Test:
        words: list[Word] = []
        line = self.line
        while self._skip_space() and not self.text.startswith("]]", self.at):
            check_count(len(words))
            if words and literal(words[-1]) == "=~":
                words.append(self.word(_BLANK))
            elif operator := self.take(_TEST_OPERATOR):
                words.append((Text(operator[0]),))
            else:
                words.append(self.word(WORD_END))
        self.close("]]", "[[", line)
        return Test(words)
