"""Random Jinja templates. Only the request's strings hold "ж", and only the templates' hold "é"."""

import random
import re

VARIABLES = {
    "s": " ж a,Жb,, it's\n\tж ",
    "t": 'ßж "x" <&>\\ 😀\x01\u00a0',
    "n": 3,
    "f": 2.5,
    "ns": [3, 1, 2, 1],
    "ws": ["ж", "B", "a", "b", ""],
    "d": {"ж": [1, None, 1e22], "a": "ж", "items": {}, "B": True},
    "rows": [{"k": "ж", "v": 2}, {"k": "a", "v": 1, "w": None}, {"k": "A", "v": 2}],
}

# A capital between dollars stands for a string, integer, float, list, dict, bool or anything.
LEAVES = {
    "S": [
        "s",
        "t",
        "d.a",
        "ws.0",
        "''",
        "'a'",
        "','",
        "' é b'",
        r"'\n\x41\d' 'é'",
        '"12"',
        "'1.5'",
    ],
    "I": ["n", "0", "1", "2", "-1", "-3", "7", "1_0", "0x1f", "true"],
    "F": ["f", "0.1", "1e16", "1e-5", "-2.5", "3.0", "1234.5678"],
    "L": ["ns", "ws", "rows", "[]", "[1, 'é', none]", "(1,)", "('a', 'é')", "d['ж']"],
    "D": ["d", "rows[1]", "{}", "{'é': 1, 2: (3, 4.0)}"],
    "B": ["true", "False"],
    "A": ["none", "missing", "d.missing"],
}
RULES = {
    "S": """
        $S + $S ; $A ~ $A ; $S * $I ; $S[$I] ; $S[$I:] ; $S[:$I] ; $S[$I:$I:$I] ; $S[::-1]
        $S.strip() ; $S.lstrip($S) ; $S.rstrip($S) ; $S.upper() ; $S.lower() ; $S.title()
        $S.capitalize() ; $S.replace($S, $S) ; $S.replace($S, $S, $I) ; $S.join(ws)
        $S.removeprefix($S) ; $S.removesuffix($S) ; $A|string ; $A|upper ; $A|lower ; $A|title
        $A|trim ; $S|trim($S) ; $A|capitalize ; $A|replace($S, $A) ; $S|safe ; $A|e ; $S|reverse
        $S|indent ; $S|indent($I, $B, blank=$B) ; $L|join ; $L|join($S) ; rows|join($S, 'k')
        $A|tojson ; $A|tojson(indent=$I) ; $A|tojson(ensure_ascii=true, sort_keys=$B)
        $A|tojson(separators=(',', ':')) ; '%s é %5r'|format($A, $A) ; '%-4d%%%.2f' % ($I, $F)
        '%+05d %e %g' % ($I, $F, $F) ; '%(a)s' % d ; 'é%s' % $A ; '{} {{é}} {!r}'.format($A, $A)
        '{1:>6}{0:*^7.2}{x:08.3f}'.format($S, $I, x=$F)""",
    "I": """
        $I + $I ; $I - $I * $I ; $I // $I ; $I % $I ; n ** 2 ** 2 ; -$I ; +$I ; $A|length ; $A|int
        $S|int(5, 16) ; $I|abs ; $S.find($S) ; $S.rfind($S, $I) ; $S.index($S) ; $S.count($S)
        $L.count($A) ; $L.index($A) ; ns|sum ; rows|sum('v', $I)""",
    "F": """
        $F + $I ; $F - $F ; $F * $F ; $I / $I ; $F // $F ; $F % $I ; f ** $I ; $A|float ; $F|round
        $F|round(2) ; $F|round(1, 'floor') ; -$F|abs""",
    "L": """
        [$A, $A] ; ($A, $A) ; $L + $L ; $L * $I ; $L[$I:] ; $L[$I:$I] ; $L[::$I] ; $A|list
        $S.split() ; $S.split($S) ; $S.split(none, $I) ; $S.rsplit($S, $I) ; $S.rsplit(none, $I)
        $S.splitlines($B) ; $S.partition($S) ; $S.rpartition($S) ; $D.items()|list ; $D.keys()
        $D.values()|list ; $A|items|list ; $D|dictsort ; $D|dictsort($B, reverse=$B) ; $L|sort
        ws|sort($B, $B) ; rows|sort(attribute='v,k') ; $L|unique|list ; $L|reverse|list
        $L|select|list ; $L|reject('string')|list ; $L|select('>', $I)|list ; $L|map('upper')|list
        rows|map(attribute='w', default=$I)|list ; rows|selectattr('k', 'in', $L)|list
        rows|rejectattr('w', 'defined')|list ; range($I)|list ; range($I, $I, $I)|list""",
    "D": "{$S: $A, $I: $A} ; dict($D, x=$A) ; $D.copy()",
    "B": """
        $A == $A ; $A != $A ; $A < $A ; $I <= $F < $I ; $S >= $S ; $L > $L ; $A in $A ; not $A
        $S not in $S ; $S.startswith($S) ; $S.endswith(($S, $S)) ; $S.isdigit() ; $S.isalpha()
        $A is defined ; $A is not none ; $A is string ; $A is mapping ; $A is sequence
        $A is iterable ; $A is number ; $A is integer ; $A is float ; $A is boolean ; $A is true
        $A is sameas false ; $I is odd ; $I is divisibleby 2 ; $S is lower ; $A is eq($A)""",
    "A": """
        $A and $A ; $A or $A and not $A ; $A if $A else $A ; $A if $B ; $A + $A ; $A[$A] ; $A.a
        $L[$I] ; $D[$S] ; $D.get($A) ; $D.get($S, $A) ; $A|first ; $A|last ; $L|min ; $L|max
        $A|default($A) ; $A|d($A, true)""",
}
TAG_SPACES = ["", "", " ", "\n", "\t ", " \n ", "\n\n", "\r\n", "\r", "é", " é\n  ", "\u00a0"]
STATEMENTS = [
    "{{ x }}",
    "{{ y }}",
    "{{ n }}",
    "{{ box.x }}",
    "{{ m(x) if m is defined }}",
    "{{ m(b=s) if m is defined }}",
    "{{ loop.index ~ loop.previtem ~ loop.last if loop is defined }}",
    "{{ loop.revindex ~ loop.cycle(1, 2) if loop }}",
    "{% set x = x ~ 'é' %}",
    "{% set n = 1 %}",
    "{% set x, y = y, s %}",
    "{% set box.x = box.x ~ x ~ 1 %}",
    "{# {{ é #}",
    "{% raw %}_{{ é }}_{% endraw %}",
]
BLOCKS = [
    "{% if x %}BODY{% elif y %}BODY{% else %}BODY{% endif %}",
    "{% for x in ws %}BODY{% endfor %}",
    "{% for y in ns if box.x|length < 4 %}BODY{% else %}BODY{% endfor %}",
    "{% for x in ns %}BODY{% if x != 2 %}{% continue %}{% endif %}BODY{% break %}{% endfor %}",
    "{% for x in ns %}{% break %}{% else %}BODY{% endfor %}",
    "{% for x, y in rows[0].items() %}BODY{% endfor %}",
    "{% set y | trim %}BODY{% endset %}",
    "{% filter upper %}BODY{% endfilter %}",
    "{% generation %}BODY{% endgeneration %}",
]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def expression(self, kind="A", depth=3):
        if kind == "A" and self.random.random() < 0.8:
            kind = self.random.choice("SSSIFLLDB")
        if depth == 0 or self.random.random() < 0.15:
            return self.random.choice(LEAVES[kind])
        rule = self.random.choice(re.split(r" ; |\n +", RULES[kind].strip()))
        return re.sub(r"\$(\w)", lambda hole: self.operand(hole[1], depth - 1), rule)

    def operand(self, kind, depth):
        """Now and then without brackets, so that precedence decides."""
        text = self.expression(kind, self.random.randint(0, depth))
        return text if self.random.random() < 0.15 else f"({text})"

    def body(self, depth):
        pieces = [
            self.random.choice(BLOCKS if depth and self.random.random() < 0.4 else STATEMENTS)
            for _ in range(self.random.randint(1, 3))
        ]
        return re.sub("BODY", lambda _: f"_{self.body(depth - 1)}_", "_".join(pieces))

    def program(self):
        """Statements with every kind of white space around them, and every way to control it."""
        macro = "{% macro m(a, b=a) %}_{{ a }}{% set y = b %}{{ y ~ n }}_{% endmacro %}"
        source = f"_{{% set box = namespace(x='') %}}_{macro}_{self.body(2)}_"

        def sign(choices):
            return self.random.choice(["", "", *choices])

        source = re.sub(r"\{[{%#] ", lambda tag: tag[0][:2] + sign("-+") + " ", source)
        source = re.sub(r"(?<! raw) ([%#]\})", lambda tag: " " + sign("-+") + tag[1], source)
        source = re.sub(r" \}\}", lambda _: " " + sign("-") + "}}", source)
        return re.sub("_", lambda _: self.random.choice(TAG_SPACES), source)
