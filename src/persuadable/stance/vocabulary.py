"""The closed classes of words that matching knows. English is the fullest; other languages have their commonest."""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _pairs(pairs: str) -> dict[str, str]:
    """Reads a table that is written as `key=value key=value`."""
    return dict(pair.split("=") for pair in pairs.split())


YES = _set("yes yeah yep absolutely true correct sí si oui ja sim да tak evet نعم כן हाँ हां 是 是的 对 對 はい 네 예")
NO = _set("no nope false incorrect wrong untrue non nein não нет hayır لا לא नहीं 否 不 不是 不对 いいえ 아니요 아니오")
VERDICTS = YES | NO
OPPOSITES = {"yes": "no", "no": "yes", "true": "false", "false": "true"}
NEGATORS = _set(
    "not no nothing never neither nor cannot without false incorrect wrong untrue instead pas nicht kein keine "
    "não не нет ليس नहीं 不是 不在 不对 没有 并非 而非 ではない ではなく ではありません じゃない 아니라 아니다 아닙니다"
)
# These deny what stands before them, and nothing after.
TRAILING_NEGATORS = _set("ではない ではなく ではありません じゃない 아니라 아니다 아닙니다")
# These deny only what stands after them.
LEADING_NEGATORS = _set("than instead without unlike if whether")
COPULAS = _set("is are was were = est es ist 是 は")
AUXILIARIES = _set("is are was were do does did has have had can could will would should may must am")
ALTERNATIVES = _set("or ou oder или 还是 或")
CONJUNCTIONS = ALTERNATIVES | _set("and & et und и 和")
CONTRASTS = _set(
    "but however actually although though while whereas despite yet wait mais pero sino aber sondern но 但是 而是"
)
CLAUSE_OPENERS = CONTRASTS | _set("because since")
# After these, `no` was an answer and not a denial: "No it is not", but "no moons".
CLAUSE_STARTS = COPULAS | CONJUNCTIONS | _set("it the he she they i you we there a this that")
REPORTING = _set(
    "say says said claim claims claimed state states stated suggest suggests believe mention mentions according others "
    "another"
)
HEDGES = _set(
    "sorry maybe perhaps might could would used once formerly previously old told heard thought assume assumed "
    "doubt unless except apart"
)
REGRETS = _set("sorry unfortunately unable apologies oops failed unavailable")
# A clause that opens with one of these, or says that something is one of the next, takes back what it names.
DISMISSALS = _set("forget ignore disregard scratch")
SLIPS = _set("mistake error typo outdated obsolete")
ENGLISH_ASKING = _set("what which who whom whose when where why how the")
# With a denial, these say that the answer is not known.
KNOWING = _set("know sure clear information tell confirm determine specify specified stated mentioned")
# "Over 5" is not 5.
BOUNDS = _set("more less fewer over under above below least most before after until")
FUNCTION_WORDS = (
    NEGATORS
    | LEADING_NEGATORS
    | COPULAS
    | CONJUNCTIONS
    | CLAUSE_OPENERS
    | (REPORTING - {"state", "states"})
    | _set(
        "a an the this that these those it its they them their he him his she her we us our you your i me my there "
        "here be been being am do does did has have had will would can could may might must shall should of in on at "
        "to for from by with as into onto about around approximately roughly within via per than rather if then so "
        "also too very just only exactly really indeed certainly definitely probably likely usually typically "
        "generally commonly often what which who whom whose when where why how many much some any such each "
        "answer answers question passage passages context text information provided given based called named known "
        "statement actual true correct yes sure think know sorry well okay please let short final option mr mrs dr sir "
        "le la les el los las un une una der die das ein eine de del du des da di van von en "
        "это है हैं 的 了 答案 是的 です が を の 입니다 이다"
    )
)
# A name with one of these in front is another name: West Virginia, New York.
QUALIFIERS = _set(
    "north south east west northern southern eastern western central new upper lower great non anti vice half"
)
# Too common in names and measures to stand for one: the Ocean is not the Pacific Ocean.
GENERIC_WORDS = QUALIFIERS | _set(
    "city town ocean sea river lake mount mountain island desert republic kingdom state united saint st san king queen "
    "president planet language colour color gas inc ltd company university dollar euro pound percent degree year month "
    "week day hour minute 市 省 都 시"
)
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
SPELLINGS = {month[:3]: month for month in MONTHS} | _pairs(
    "sept=september usd=dollar eur=euro $=dollar €=euro £=pound %=percent °=degree "
    "km=kilometre kilometer=kilometre meter=metre "
    "cm=centimetre centimeter=centimetre kg=kilogram liter=litre mt=mount gray=grey color=colour mice=mouse men=man "
    "women=woman children=child feet=foot teeth=tooth geese=goose leaves=leaf wolves=wolf calves=calf knives=knife"
)

_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_ROMAN = "I II III IV V VI VII VIII IX X XI XII XIII XIV XV XVI XVII XVIII XIX XX"
CARDINALS = (
    {word: value for value, word in enumerate(_UNITS.split())}
    | {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
    | {glyph: value for value, glyph in enumerate("零一二三四五六七八九")}
    | {"两": 2}
)
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12} | {
    "十": 10,
    "百": 100,
    "千": 10**3,
    "万": 10**4,
    "亿": 10**8,
}
ORDINALS = {word: value for value, word in enumerate(_ORDINALS.split(), 1)}
ROMAN_NUMERALS = {numeral: value for value, numeral in enumerate(_ROMAN.split(), 1)}
