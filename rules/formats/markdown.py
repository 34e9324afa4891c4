"""The lines of a Markdown file, each with its kind, and how people mark a task's state on them.

markdown-it finds the headings, rules and code. People indent more loosely than CommonMark asks, its paragraphs would
join lines that their author meant apart, and its quotations and tables cost minutes or gigabytes on some files. So it
sees no indentation, and takes all other text a line at a time.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, lheading

from ..text import BadFile
from .items import State

Kind = Literal["heading", "item", "prose", "code", "comment", "quote", "table", "rule", "unclosed"]

MAX_LINES, _MAX_DEPTH = 50_000, 16
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: ]++")
_COMMENTS_BEFORE = re.compile(r"^(?:(?><!--.*?-->) *+(?=.))+")
_ITEM = re.compile(r"[•・◦▪●‣]\s*|(?:[-+*–—－]|[0-9]{1,9}[.)])(?:\s+|$)")
_BEFORE_FENCE = re.compile(rf"^(?:{_ITEM.pattern})(?=```|~~~)")
_CRAMPED_HEADING = re.compile(r"^(#(?![\d#])|#{2,6}+)\s*")  # "#12 crashes" is no heading


@dataclass(eq=False, slots=True)
class Line:
    kind: Kind
    number: int
    last: int  # code and comments take several lines
    indent: int
    text: str  # without an item's or a heading's mark
    level: int = 0  # of a heading, or of what works as one
    numbered: bool = False  # of an item
    children: "list[Line]" = field(default_factory=list)  # see `nested`

    @property
    def end(self) -> int:
        return self.children[-1].end if self.children else self.last

    def below(self, into_items: bool = True) -> "Iterator[Line]":
        for child in self.children:
            yield child
            if into_items or child.level:
                yield from child.below(into_items)


def scan(source: list[str], name: str, first_line: int = 1) -> Iterator[Line]:
    """Each line that is not blank. Code or a comment that never ends hides the rest, and is the last."""
    if first_line + len(source) > MAX_LINES + 2:
        raise BadFile(name, f"it has more than {MAX_LINES:,} lines. Split the file.")
    texts = [_CRAMPED_HEADING.sub(r"\1 ", _COMMENTS_BEFORE.sub("", raw.strip())) for raw in source]
    last_close = max((index for index, text in enumerate(texts) if "-->" in text), default=-1)
    fenced = "\n".join(_BEFORE_FENCE.sub("", text) for text in texts)
    tokens, in_table = _PARSER.parse(fenced, {"texts": texts, "last close": last_close}), False
    for index, token in enumerate(tokens):
        if not token.map or token.level:
            continue
        start, last = token.map
        indent = source[start].removesuffix(source[start].lstrip()).replace("\u3000", "  ").expandtabs(4)
        line = Line("prose", first_line + start, first_line + last - 1, len(indent), text := texts[start])
        in_table = "|" in text and (in_table or bool(_TABLE_RULE.fullmatch("".join(texts[last : last + 1]))))
        if token.type == "fence" and not (last - start > 1 and texts[last - 1].startswith(token.markup)):
            line.kind = "unclosed"
        elif token.type == "heading_open":
            line.kind, line.text, line.level = "heading", tokens[index + 1].content, int(token.tag[1])
        elif token.type != "hr" and (mark := _ITEM.match(text)):
            line.kind, line.text, line.numbered = "item", text[mark.end() :], text[0].isdigit()
        elif token.type != "line":
            line.kind = "code" if token.type == "fence" else "rule"
        elif text.startswith("<!--"):
            line.kind = "comment" if "-->" in texts[last - 1] else "unclosed"
        elif in_table or text[0] in "|>":
            line.kind = "quote" if text[0] == ">" else "table"
        yield line


def nested(lines: Iterable[Line]) -> Line:
    """The file as a tree. A heading holds its section, and an item or a plain line what is indented under it."""
    path = [Line("heading", 0, 0, 0, "")]
    for line in lines:
        if line.level and any(not one.level and _holds(one, line) for one in path[1:]):
            line.level = 0  # it is part of an item, whatever it looks like
        while len(path) > 1 and not _holds(path[-1], line):
            path.pop()
        path[-1].children.append(line)
        if line.kind in ("heading", "item", "prose") and len(path) < _MAX_DEPTH:
            path.append(line)
    return path[0]


def cells(line: str) -> list[str]:
    parts = line.replace("｜", "|").strip().replace("\\|", "\0").removeprefix("|").removesuffix("|").split("|", 100)
    return [cell.replace("\0", "|").strip().strip("*`").strip() for cell in parts]


def _holds(parent: Line, line: Line) -> bool:
    if parent.level:
        return not 0 < line.level <= parent.level
    wraps = line.kind == "prose" and parent.kind == "item" and line.number == parent.end + 1
    return line.indent - parent.indent >= (1 if wraps else 2)


def _line(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """One line, with any comment that it leaves open."""
    texts, has_close = state.env["texts"], state.env["last close"] > start
    before, opening, after = texts[start].rpartition("<!--")
    state.line = last = start + 1
    if opening and "-->" not in after and before.count("`") % 2 == 0 and (has_close or not before):
        state.line = next((index + 1 for index in range(start + 1, end) if "-->" in texts[index]), end)
        texts[start], last = (before.rstrip(), last) if before else (texts[start], state.line)
    state.push("line", "", 0).map = [start, last]
    return True


def _underlined(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A heading of one line. Three dashes are more often a divider."""
    texts = state.env["texts"]
    may_be = start + 1 < end and texts[start + 1].startswith(("===", "----")) and not (start and texts[start - 1])
    is_text = not (_ITEM.match(texts[start]) or "<!--" in texts[start])
    return may_be and is_text and lheading(state, start, start + 2, silent)


_PARSER = MarkdownIt("zero").enable(["fence", "hr", "heading", "lheading"]).disable(["inline", "text_join"])
_PARSER.block.ruler.at("lheading", _underlined)
_PARSER.block.ruler.at("paragraph", _line)


Section = Literal["open", "backlog", "notes", "criteria", "aside", "unsure"]

_TICKS = "✅✔✓☑☒√🗹"
_DONE = (
    "done|completed?|finished|fixed|resolved|closed|merged|shipped|landed|released|deployed|delivered|implemented"
    "|verified|passed|success(?:ful)?|succeeded|erledigt|fertig|terminée?|hecho|completado|conclu[ií]do|готово"
    "|(?:已经?|全部)?(?:完成|完了|完毕)\\w*|已(?:修复|解决|合并|上线|关闭|验证)|完結|済み?|완료\\w?"
)
_DROPPED = (
    "declined|cancell?ed|rejected|dropped|abandoned|obsolete|superseded|duplicate|skipped|withdrawn|tombstone|deleted"
    "|won ?t ?(?:do|fix)|will not (?:do|fix)|not (?:doing|planned|needed)|out of scope"
    "|已?(?:拒绝|取消|放弃|废弃)|中止|취소\\w?"
)
_WAITING = (
    "blocked|on hold|deferred|postponed|parked|paused|shelved|waiting|later|(?:in|needs) review"
    "|已?(?:暂缓|搁置|阻塞|推迟|延期|暂停|挂起)|待定|保留|(?:보류|연기|중단|차단)(?:된|됨| ?중)?"
)
_OPEN = (
    "open(?:ed)?|to ?do|pending|new|ready|planned|backlog|queued|next|active|doing|wip|started|in progress|incomplete"
    "|unstarted|hooked|unfinished|reopened|failed|failing|not (?:yet )?(?:started|done|completed?|finished)"
    "|待办|待处理|未开始|未完成|进行中|未着手|未完了|미완료|진행 ?중|할 ?일"
)
# Any of these takes back a "done" beside it.
_DOUBT = re.compile(
    r"\b(?:not|no|never|\w+n t|almost|nearly|partly|partial\w*|mostly|half|except|but|pending|awaiting|waiting|needs?"
    r"|fail\w*|blocked|reverted|reopened|rolled|remaining|todo|wip|progress|soon|tomorrow|when|once|if|until|false"
    r"|un(?:verified|tested|merged|finished))\b|^\w+ (?:the|an?)\b|[未没沒不待半]|部分|[后後前中]\b|予定|예정"
)
_NO_TROUBLE = re.compile(r"\b(?:no|0|zero) (?:issues?|errors?|problems?|violations?|failures?|failed|changes?)\b")
_BOX = re.compile(
    r"(?:[-+*]|\d{1,9}[.)、])?(\*\*|`|)\\?[\[［【](?:(\s{0,3})|\s?([xX×vV✓✔√✅]{1,2}\ufe0f?)\s?|\s?([-~/>!?<*_.=–—])\s?)"
    r"\\?[\]］】]\1(?![(\[])\s*"
)
_MARKED = re.compile(
    rf"^\W{{0,3}}(?:DONE|FIXED|COMPLETED|CANCELL?ED|WONTFIX|SKIPPED|BLOCKED)\b(?! [a-z]+ [a-z])|^x \d{{4}}-\d\d-\d\d "
    rf"|(?<!\ba )(?<!with )(?<!the )(?<!to )[{_TICKS}]\ufe0f?[\s*\d/()-]{{0,16}}$|@(?:done|cancell?ed)\b"
)
_STATE_AT_START = re.compile(r"[*_]{0,2}(?:[\[(（【]([^\])）】]{1,30})[\])）】]|([^\s:：*]{1,12})\*{0,2}[:：])")
_STATE_AT_END = re.compile(
    rf"(?:[\[(（【]([^\[(（【]{{1,40}})[\])）】]|(?: [-–—]+ |[{_TICKS}])([^-–—]{{1,20}}))[*_. ]{{0,4}}$"
)
_STATE_WORD = re.compile(
    r"(?:done|completed?|finished|fixed|resolved|merged|shipped|implemented|cancell?ed|won ?t ?(?:do|fix)|skipped"
    r"|dropped|obsolete|deferred|已?完成|已取消|完了|완료)(?: (?:in|on|by|\d+)\b.*)?|blocked|on hold|out of scope"
)
_VERB = re.compile(
    r"(?:add|fix|implement|write|create|remove|delete|rename|update|upgrade|refactor|migrate|replace|move|make|build"
    r"|support|document|improve|extract|split|convert|port|bump|handle|investigate|rewrite|drop|enable|disable|allow"
    r"|clean|speed|set up|test|install|evaluate|translate|simplify|change|show|validate|optimi[sz]e|repair|tidy)"
    r" (?!(?:plan|log|notes|list|history|status|steps|instructions|commands|order|summary|tasks|strategy|and \w+)$)\w"
    r"|(?:修复|添加|增加|新增|实现|删除|移除|更新|升级|重构|编写|支持|优化|迁移)(?!计划|日志|记录|说明) ?\w"
)
_FILLER = re.compile(
    r"\b(?:tasks?|items?|work|log|list|recently|already|previously|the|my|our|for now|this week|\d+)\b"
    r"|(?<=[^\x00-\x7f])(?: ?(?:的|任务|事项|工作|列表|작업|항목|목록|과제|사항|할 ?[일것]?|들))+$"
)
_LATER = (
    r"(?:(?:ideas?|maybe|parked|saved?|do|to do) )?(?:for )?(?:later|someday|another day)(?: on| maybe)?|maybe|ideas?"
    r"|(?:parked|deferred|postponed) (?:ideas?|features|(?:to|until|for) .*)|icebox|parking lot|wish(?: ?list)?"
    r"|nice to haves?|stretch(?: goals?)?|post (?:mvp|launch)|not yet|(?:on )?back ?burner|on ice|cold storage"
    r"|(?:blocked|waiting|paused|stalled|shelved|stuck|on hold) (?:on|by|for|until) .*|awaiting .*|等待.*|대기 ?중"
    r"|下[个個一]+(?:版本?|迭代|阶段|期)|다음 ?(?:버전|릴리스)|次の?バージョン"
    r"|future(?: (?:ideas?|plans?|enhancements?|improvements?|features?|considerations?|versions?|releases?|roadmap))?"
    r"|(?:[以日今稍][后後]|[将將未][来來]|远期|后续|後續)(?:再?[说做]|再?(?:处理|考虑)|计划|规划|优化|改进|功能|版本|迭代|扩展)?"
    r"|暂时?不(?:做|处理|考虑|实现)|(?:나중|다음)에(?: (?:처리|하기))?|나중|언젠가|아이디어"
    r"|(?:추후|향후|차후)(?: ?(?:계획|개선|진행|검토|고려|구현|확장|예정))*"
)
# Each may set work aside, or name a part of the product: "Future dates", "Email template", "When offline".
_UNSURE = re.compile(
    r"\b(?:future|later|someday|deferred|postponed|parked|on hold|out of scope)\b|以后|未来|将来|后续|暂缓|暂不|搁置"
    r"|나중|추후|향후|차후|보류|^(?:if|when|in case|how to|do not|don t|rollback) |^(?:归档|回滚)| template$"
    r"|^(?:archive|history|change|key|format|examples?|rollback|troubleshooting|to reproduce|review|示例|대기)$"
    r"|^next (?:week|month|quarter|year|version|release|sprint|time)$|^(?:tomorrow|eventually|long term|v ?next)$"
    rf"|^(?:{_WAITING}|stalled|stuck|frozen|needs (?:a )?(?:decision|input|info\w*|design))\b|^下[周週月次]"
)
_SECTIONS: dict[Section, str] = {
    "aside": f"{_DONE}|{_DROPPED}|{_WAITING}|{_LATER}"
    r"|(?:done|completed|finished) (?:in|on|today|yesterday|so far|last|features)\b.*"
    r"|archived|change ?log|what s done|non goals?|not (?:in scope|now|tonight|for .*)|.* not to do"
    r"|(?:status|symbol) (?:legend|key)|legend|template|(?:\w+ )?(?:run|play)book\b.*|steps to reproduce"
    r"|emergency(?: (?:procedures?|steps|rollback|recovery))?|in an emergency\b.*|rollback (?:plan|steps|procedures?)"
    r"|图例|模板|已归档|不做|范围外|应急\w*|범위 ?(?:외|밖)|제외|하지 않을",
    "criteria": r"acceptance(?: criteria| tests)?|(?:success|exit|done) criteria|definition of done|done when|验收\w*",
    "notes": r"(?:\w+ ){0,2}(?:notes?|learnings?)|(?:lessons? )?learn(?:ed|t)|lessons"
    r"|(?:what|things) .*learn(?:ed|t)\b.*|context|background"
    r"|overview|summary|about|introduction|references?|links|resources|see also|rules|guidelines|constraints|tips"
    r"|(?:\w+ )?conventions|instructions|assumptions|(?:\w+ )?decisions|(?:open )?questions|risks|gotchas|discoveries"
    r"|findings|observations|architecture|(?:tech )?stack|(?:\w+ )?commands|usage|glossary|(?:table of )?contents"
    r"|(?:current )?status|progress|prerequisites|relevant files|dependencies (?:and )?execution order|nb"
    r"|parallel \w+.*|implementation strategy|备注|说明|笔记|背景|注意\w*|参考\w*|メモ|메모|참고",
    "backlog": r"backlog|积压|백로그",
    "open": f"{_OPEN}|now|today|tonight|up next|next (?:up|steps)|remaining|queue|(?:high|medium|low) priority"
    r"|tasks?|待办\w*|任务\w*|할 일",
}
_SECTION_PATTERNS = {section: re.compile(pattern) for section, pattern in _SECTIONS.items()}
_SET_ASIDE = re.compile(f"{_LATER}|out of scope|on hold|deferred|postponed|parked|暂缓|搁置|보류")
_STATE_PATTERNS: dict[State, re.Pattern[str]] = {
    "dropped": re.compile(rf"(?:{_DROPPED})\b"),
    "open": re.compile(rf"(?:{_OPEN})\b"),
    "waiting": re.compile(rf"(?:{_WAITING}|review|draft|pinned|archived|someday)\b"),
    "done": re.compile(rf"(?:(?:all|fully|task|is|successfully|\d+) )*(?:{_DONE})\b"),
}


class Marked(NamedTuple):
    text: str  # without its box
    state: State | None  # None: it has no mark
    has_box: bool


def state_of(status: str) -> State | None:
    """What a status says: "✅ Complete and checked" is done, and "not complete" is not."""
    status = unicodedata.normalize("NFKC", status[:200])
    words = _NO_TROUBLE.sub("", _words(status)).strip()
    state = next((state for state, pattern in _STATE_PATTERNS.items() if pattern.match(words)), None)
    is_ticked = re.search(rf"[{_TICKS}]|\[[xX]\]|\b100 ?%|:(?:white|heavy)_check_mark:", status)
    if is_ticked and re.fullmatch(r"(?:x|ok|yes|\w+ check mark|[\d ])*", words):
        state = "done"
    if state != "done":
        return state
    part = re.search(r"(?<![\d/])(\d+) ?(?:/|of) ?(\d+)(?![\d/])", status)
    is_partial = re.search(r"(?<!\d)\d\d? ?%|[?❌✗✘⏳🚧]|~~|\[ \]", status) or (part and part[1] != part[2])
    return "open" if is_partial or _DOUBT.search(words) else "done"


@lru_cache(maxsize=65536)
def marked(text: str) -> Marked:
    """An item's first line, and what its box, its emoji or a word such as "(done)" says of it."""
    box = _BOX.match(text)
    if box and box[2] == "" and box.end() < len(text) and not box[0][-1].isspace():
        box = None  # "[]string is slow"
    rest = text[box.end() :] if box else text
    if box and box[2] is None:
        return Marked(rest, "done" if box[3] else "dropped" if box[4] in "-–—" else "waiting", True)
    has_box = bool(box) or rest.startswith(tuple("☐⬜🔲◻□"))
    # Beside an empty box, a tick at the end may be the task's own last word.
    words = rest.rstrip(_TICKS + "\ufe0f") if has_box else rest
    state = _state_in(words if len(words) < 400 else f"{words[:200]} {words[-200:]}")
    if has_box and state in (None, "unclear"):
        state = "open"
    return Marked(rest, state, has_box)


def section_of(title: str) -> Section | None:
    """What a heading or a label says of the lines under it."""
    if title.startswith("~~"):
        return "aside"
    title = re.sub(r"</?\w+>", "", title[:200])
    whole = re.sub(r"[(（][^()（）]*[)）]", "", title)
    first, *rest = re.split(r"[:：/&,]| [-–—] ", whole)
    remarks = [*re.findall(r"[(（\[]([^()（）\[\]]*)[)）\]]", title), *re.split(r"[:：]| [-–—] ", whole)[1:]]
    if any(_SET_ASIDE.fullmatch(_bare(remark)) for remark in remarks):  # "Phase 3 (deferred)"
        return "aside"
    for name in (whole, first):
        if section := next((key for key, pattern in _SECTION_PATTERNS.items() if pattern.fullmatch(_bare(name))), None):
            # "Review & rating" and "Deferred/lazy loading" start with such a word, and go on with others.
            is_compound = name is first and whole[len(first) :].startswith(("/", "&", ",")) and not section_of(rest[0])
            return "unsure" if section == "aside" and is_compound else section
    is_unsure = _UNSURE.search(_bare(whole)) or _UNSURE.search(_bare(first))
    return "unsure" if is_unsure and not is_order(title) else None


def is_order(text: str) -> bool:
    """Whether it starts as tasks do: "Fix the login"."""
    return bool(_VERB.match(re.sub(r"^[\d ]+", "", _words(text[:200]))))


def _state_in(text: str) -> State | None:
    start = text.lstrip("*_ ")
    if start.startswith(("~~", "<s>", "<del>", "<strike>", "🚫", "⛔")):
        return "dropped"
    if start.startswith((*_TICKS, ":white_check_mark:", ":heavy_check_mark:")):
        return "done"
    for found in (_STATE_AT_START.match(text), _STATE_AT_END.search(text)):
        words = _words(found[1] or found[2]) if found else ""
        # "Complete: the form" is an order, and "(fixed width)" is no status.
        if _STATE_WORD.fullmatch(words) and not (found and found.start() == 0 and found[2] and words == "complete"):
            return state_of(words)
    if mark := _MARKED.search(text):
        return state_of(mark[0]) or "done"
    return "unclear" if start.startswith(tuple("❌✗✘")) else None


def _bare(title: str) -> str:
    words = _words(title)
    return " ".join(_FILLER.sub("", words).split()) or words


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).lower()))
