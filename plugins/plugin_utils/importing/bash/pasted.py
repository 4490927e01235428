"""Knows what web pages and terminals add to a script: prompts, prose and broken continuations."""

import re

BLANK = r"[^\S\n]"
PROMPT = re.compile(
    rf"{BLANK}*+(?:\([\w.-]+\) )?"
    r"(?:\[?[\w.-]{1,64}@[\w.-]{1,64}[^\n$#]{0,200}[$#]|PS [^\n>]{0,200}>|[$%\u276f]|>(?= \S+ [^#\s])) "
)
# What a terminal shows before the later lines of a command.
SECOND_PROMPT = re.compile(r"> ")
SECOND_PROMPT_AND_FLAG = re.compile(rf"> (?={BLANK}*-)")
# A sentence, a list item, or a sentence that starts like a shell's keyword.
PROSE = re.compile(
    rf"{BLANK}*(?:(?:[-*]|\d+[.)]) |(?P<first>[A-Z][a-z]*)(?:['\u2019][a-z]+)?[,:.!]?(?= [^$\n]*$|$)"
    rf"|(?:if|for|while|then)(?! \w+ in )(?: [a-z]+,?){{2}}[^;$\n]*[a-z.:]$(?!\s*(?:then|do)\b)).*",
    re.MULTILINE,
)
APOSTROPHE = re.compile(r"(?<=[A-Za-z])'(?=(?:s|t|d|m|ll|re|ve)\b[^'\n]{0,500}$)", re.MULTILINE)
PLACEHOLDER = re.compile(r"<([A-Za-z][\w ./-]{0,40}\w)>")
# The backslash, or PowerShell's or cmd's mark for it, with what blogs leave after it.
CONTINUATION = re.compile(rf"(?:\\|(?<=\s)[`^])(?P<after>{BLANK}++#.*|{BLANK}*+)\n")
COMMENTS_IN_COMMAND = re.compile(rf"(?:{BLANK}*+#.*\n)++(?={BLANK}*-|{BLANK}+[^\s#])")
EMPTY_LINES = re.compile(rf"(?:{BLANK}*+(?:#.*)?\n)*+")
FLAG = re.compile(rf"{BLANK}*(?:--?|[\u2013\u2014])[A-Za-z]")
CURLY_QUOTES = {"\u2018": "\u2019", "\u201c": "\u201d"}
STRAIGHTENED = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
