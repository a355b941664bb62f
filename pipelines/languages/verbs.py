"""The English verbs that summaries begin with, and their third person."""

import re

_COMMON = """
    accept access acquire activate add adjust advance allocate allow analyze append apply assert assign attach attempt
    begin bind build calculate call cancel cast change check choose clean clear clone close collect combine commit
    compare compile complete compose compress compute concatenate configure connect construct consume contain convert
    copy count create declare decode decrement decrypt define delete derive describe deserialize destroy detach detect
    determine disable discard disconnect dispatch display divide do download draw drop dump emit enable encode encrypt
    ensure escape estimate evaluate execute exit expand export extend extract fetch fill filter find finish fire fix
    flatten flush format forward free generate get give handle hide implement import increase increment indicate infer
    initialise initialize insert inspect install invalidate invoke iterate join keep launch list listen load locate
    lock log look make map mark marshal match merge modify move multiply normalize notify obtain open override pack
    parse pass perform pick pop populate prepare print process produce provide publish push put query raise read
    rebuild receive record reduce refresh register reject release reload remove rename render replace report represent
    request reset resize resolve restore resume retrieve return reverse rewrite rotate round run save scale scan
    schedule search seek select send serialize serve set show shut skip sort specify split start stop store strip
    submit subscribe subtract swap take tell test throw toggle track transform translate traverse trigger trim
    truncate try turn unlock unmarshal unpack unregister unwrap update upload use validate verify visit wait walk wrap
    write yield
"""
VERBS = frozenset(_COMMON.split())
# The end of `push`, `fix` or `do`.
_TAKES_ES = re.compile(r"(?:[sxzo]|[cs]h)$")
# The end of `copy`, and not of `destroy`.
_TAKES_IES = re.compile(r"[^aeiou]y$")


def third_person(verb: str) -> str:
    if _TAKES_IES.search(verb):
        return f"{verb[:-1]}ies"
    return f"{verb}es" if _TAKES_ES.search(verb) else f"{verb}s"


THIRD_PERSONS = frozenset(map(third_person, VERBS))
