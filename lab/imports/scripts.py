"""Generates scripts that end, depend on nothing but their text, and call `docker` with what they have worked out."""

from collections.abc import Callable
from random import Random

_NAMES = ("A", "B", "LONG_NAME", "c1")
_TEXTS = ("a", "org/Model-8B", "/srv/m/q4.tar.gguf", "x=1", "--flag", "0", "12", "on", "a,b", "q:r", "done", "in")
_QUOTED = ("", " ", "a b", "  two  words ", '{"k": [1, 2]}', "#no", "a;b|c&", "(x)", "$A", "\\n", "é", "a\nb")
_PATTERNS = ("*/", "/*", ".*", "*.", "a", "?", "[a-m]*", "*[0-9]", "[!a]", '"a b"', "*", "[[:digit:]]", "o*/")
_SIGNS = ("+", "-", "*", "<", "<=", ">", "==", "!=", "&&", "||", "&", "|", "^")

# Without it, a list that a loop adds to itself would grow beyond any limit.
_SHORTEN_LIST = 'L=("${L[@]:0:5}")'


class Generator:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.functions: list[str] = []
        self.loops = 0

    def one(self, *choices: str | Callable[[], str]) -> str:
        choice = self.random.choice(choices)
        return choice if isinstance(choice, str) else choice()

    def some(self, make: Callable[[], str], joint: str = " ", most: int = 3) -> str:
        return joint.join(make() for _ in range(self.random.randint(1, most)))

    def name(self) -> str:
        return self.one(*_NAMES)

    def number(self, depth: int = 2) -> str:
        if not depth:
            return self.one("0", "1", "7", "48", "1024", "0x10", "010", "10#09", "N", "$N", "${#A}", "${#L[@]}", "$#")
        inner, space = (lambda: self.number(depth - 1)), self.one("", " ")
        return self.one(
            inner,
            lambda: space.join([inner(), self.one(*_SIGNS), self.one(inner, lambda: f"({inner()})")]),
            lambda: f"{inner()} {self.one('/', '%', '<<', '>>')} {self.one('3', '5')}",
            lambda: f"({self.one('-', '!', '~')}({inner()}))",
            lambda: f"({inner()} ? {inner()} : {inner()})",
            "2**10",
        )

    def expansion(self, depth: int) -> str:
        name = self.name()
        simple = [f"${name}", f"${{{name}}}", f"${{#{name}}}", f"${{{name}^^}}", f"${{{name},,}}", f"${{{name}^}}"]
        simple += ["${L[0]}", "${L[N]:-none}", "${#L[@]}", "${1:-first}", "$#", "${M[k]}", "${!P}"]
        if not depth:
            return self.one(*simple)
        either = self.one(name, "UNSET")
        return self.one(
            lambda: self.one(*simple),
            lambda: f"${{{either}{self.one(':-', '-', ':+', '+')}{self.operand(depth - 1)}}}",
            lambda: f"${{{name}{self.one('#', '##', '%', '%%')}{self.one(*_PATTERNS)}}}",
            lambda: (
                f"${{{name}{self.one('/', '//', '/#', '/%')}{self.one('a', '[0-9]', 'o*g', ' ')}/{self.one('', '_')}}}"
            ),
            lambda: f"${{{name}:{self.one('0', '2', ' -3', 'N')}{self.one('', ':1', ':$N')}}}",
            lambda: f"$(({self.number()}))",
            lambda: f'$(echo "x{self.expansion(depth - 1)}")',
            lambda: f"$(printf '%s-%s\\n' {self.word(depth - 1)} b)",
            lambda: f"$(if {self.condition(0)}; then echo yes; else echo no; fi)",
            lambda: f'$(case "${name}" in a*) echo 1;; *) echo 2;; esac)',
            lambda: f'`echo "x${name}"`',
        )

    def operand(self, depth: int) -> str:
        return self.one("", "d", "two words", '"q r"', lambda: self.expansion(depth))

    def word(self, depth: int = 2) -> str:
        def between_quotes() -> str:
            return self.one("a b", "/", '\\"', lambda: self.expansion(depth))

        def part() -> str:
            return self.one(
                lambda: self.one(*_TEXTS),
                lambda: f"'{self.one(*_QUOTED)}'",
                lambda: f'"{self.some(between_quotes, "-")}"',
                lambda: f"{self.expansion(depth)}{self.one('/', '.', '-', ':')}",
                lambda: f'"{self.expansion(depth)}"',
                lambda: self.one("\\ s", "\\$", "$'t\\tb'", "x\\\ny"),
            )

        return self.some(part, "", 2)

    def words(self) -> str:
        lists = ['"${L[@]}"', "${L[@]}", '"${L[*]}"', '"$@"', '"${@:2}"', '"${L[@]:1:2}"', '"${L[@]/a/b}"', "p{1..3}"]
        lists += ["{x,y}z", '${L[@]+"${L[@]}"}', '"${!L[@]}"', '"-$*-"']
        joint = self.one(" ", " \\\n  ", " `# why` \\\n  ")
        return self.some(lambda: self.one(self.word, self.word, lambda: self.one(*lists)), joint)

    def condition(self, depth: int = 1) -> str:
        name, text = self.name(), self.one(*_TEXTS)
        further = self.one("", "|| -z $B", "&& ( $N -ge 1 )")
        if depth and self.random.random() < 0.3:
            return f"{self.condition(0)} {self.one('&&', '||')} {self.one('', '! ')}{self.condition(0)}"
        return self.one(
            "true",
            "false",
            "{ true && false; }",
            f'[ "${name}" {self.one("=", "!=")} {text} ]',
            f'[ {self.one("-z", "-n", "! -z", "")} "${self.one(name, "UNSET")}" ]',
            f'test "$N" {self.one("-gt", "-le", "-eq")} 2 {self.one("", "-a 1 = 1", "-o a = b")}',
            f"[[ ${name} {self.one('==', '!=')} {self.one(*_PATTERNS)} {further} ]]",
            f"[[ ${name} =~ {self.one('^[0-9]+$', '^(a|org)', 'gguf$')} ]]",
            lambda: f"(( {self.number(1)} ))",
        )

    def simple(self) -> str:
        name = self.name()
        return self.one(
            lambda: f"docker {self.words()}",
            lambda: f"docker {self.words()} {self.one('>&2', '2>&1', '2>&1 last')}",
            lambda: f"{name}{self.one('=', '+=')}{self.word()}; {name}=${{{name}:0:60}}",
            lambda: f"A={self.word(0)} B={self.word(0)}",
            lambda: f"{self.condition()}; {name}=$?",
            lambda: f"export {name}={self.word()}",
            lambda: f"E={self.word(0)} docker {self.word(0)}",
            lambda: f"L{self.one('=', '+=')}({self.words()}); {_SHORTEN_LIST}",
            lambda: f"{self.one('L[1]', 'M[k]', 'L[N]')}={self.word(0)}",
            lambda: f"N=$(( ({self.number()}) & 3 ))",
            lambda: f'set -- {self.words()}; set -- "${{@:1:4}}"',
            lambda: f"{self.condition()} {self.one('&&', '||')} docker {self.word()}",
            lambda: f"{self.one(*self.functions, 'docker')} {self.words()}",
            lambda: self.one("shift", ': "${D:=late}"; docker "$D"', "(( N += 1 ))", "let N++", "unset 'L[1]'"),
            lambda: self.one("eval 'docker \"$A\"' '$N'", 'eval "B=\\$A"', f"printf -v {name} '%03d' $N"),
            lambda: f'IFS=, read -r A B <<< "p,{self.one("q", "q,r", "")}"',
            lambda: (
                f'{name}=$(cat <<{self.one("END", chr(39) + "END" + chr(39))}\n  $A "(x\\$\n{self.expansion(0)}\nEND\n)'
            ),
        )

    def body(self, depth: int) -> str:
        return self.some(lambda: self.statement(depth), self.one("\n", "; ", " # it's so\n\n"))

    def statement(self, depth: int) -> str:
        if not depth or self.random.random() < 0.5:
            return self.simple()
        self.loops += 1
        count, body = f"i{self.loops}", lambda: self.body(depth - 1)
        jump = self.one("", lambda: f"{self.condition(0)} && {self.one('break', 'continue')}\n")
        return self.one(
            lambda: f"if {self.condition()}; then {body()}; fi",
            lambda: f"if {self.condition()}\nthen\n{body()}\nelif {self.condition()}; then {body()}\nelse {body()}\nfi",
            lambda: f"case {self.word(0)} in\n{self.some(lambda: self.choice(body()), chr(10))}\nesac",
            lambda: f"for {self.name()} in {self.words()}; do {jump}{self.simple()}; done",
            lambda: f"for (({count}=0; {count}<2; {count}++)); do {jump}{body()}\ndone",
            lambda: f"{count}=0; while [ ${count} -lt 2 ]; do {count}=$(({count}+1)); {jump}{body()}; done",
            lambda: f"while read -r A B; do {body()}; done <<END\none two three\n $N\nEND\n:",
            lambda: f"( {body()} )",
            lambda: f"{{ {body()}; }} 2>&1",
        )

    def choice(self, body: str) -> str:
        patterns = self.some(lambda: self.one(*_PATTERNS, *_TEXTS), "|", 2)
        return f"{self.one('', '(')}{patterns}) {body} {self.one(';;', ';;', ';&', ';;&')}"

    def function(self) -> str:
        name = f"f{len(self.functions)}"
        head = self.one(f"{name}() {{", f"function {name} {{", f"{name} ()\n{{")
        text = f'{head}\nlocal A="${{1:-none}}"\n{self.body(1)}\n{self.condition()} && return 3\n{self.simple()}\n}}'
        self.functions.append(name)
        return text

    def script(self) -> str:
        lines = [f"{name}={self.one(*_TEXTS)}" for name in _NAMES] + ["N=2; P=A; L=(one 'two 2'); declare -A M=([k]=v)"]
        lines += [self.function() for _ in range(self.random.randint(0, 2))]
        return "\n".join([*lines, self.body(2), self.body(2), 'docker "$A" "$B" "$N" "${L[@]}" "$@"', ""])
