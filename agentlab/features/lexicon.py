"""The words, in English and Chinese, by which rules read what was said.

Patterns are valid in both RE2 and Python, and ignore case.
"""

STOP_WORDS = frozenset(
    """about above according additionally after again all already also although and another any
    anything are aren around based because been before being below between both but can cannot
    could couldn dear did didn does doesn doing don down during each either else even ever every
    few following for from further furthermore get given glad had happy has hasn have haven having
    hello help her here hers him his how however including into isn its itself just kind know let
    like made make many may might more moreover most much must need next nor not now off okay once
    one only onto other others our out over overall own per please provided regards same shall she
    should since some something sorry still such sure than thank thanks that the their them then
    there therefore these they this those though through thus too under until upon use used using
    very want was wasn way well were what when where whether which while who whom whose why will
    with within without won would yes yet you your yours""".split()  # noqa: SIM905
)
#: Words that frame a statement, or are only polite, so that no source needs to have them.
DISCOURSE = """
    answer question information summary summarize word article passage text source context note
    provide mention state describe explain report discuss highlight emphasize express argue suggest
    indicate refer involve include depend consider determine ensure follow step first final brief
    specific various main important addition example different typically often regard potential
    significant currently recently certain despite due not details assist patience waiting welcome
    understood great good day today contact choosing request look check found
    根据 信息 如下 以下 总结 总之 目前 另外 此外 谢谢 感谢 帮助 服务 问题 疑问 欢迎
    联系 需要 其他 随时 告诉 明白 收到 稍等 耐心 等待 愉快 乐意 处理 查询 已经 可以
"""
CHINESE_STOP = "的了吗呢吧啊呀哈您你我他她它们是在和与及或也都就还请把被这那很"
_UNITS = """two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
# "May" is too often not a month.
_MONTHS = "january february march april _ june july august september october november december"
NUMBER_WORDS = {
    word: number * scale
    for words, first, scale in ((_UNITS, 2, 1), (_TENS, 2, 10), (_MONTHS, 1, 1))
    for number, word in enumerate(words.split(), first)
}

_NOT = r"(?:n['’]t| not|not)"

#: The speaker owns up to a problem, or declines.
ADMITS = (
    rf"\b(?:(?:could|can|ca|did|was|were|do|does|is|has|have|wo){_NOT}|unable|fail(?:ed|ure|s|ing)?"
    r"|errors?|unfortunately|sorry|apolog\w+|problems?|went wrong|trouble|unavailable|timed out"
    r"|unsuccessful|too late|no longer|rejected|declined|denied|insufficient|invalid|try again"
    r"|(?:an|some|technical) issues?|(?:is|are|was|were|found|have) no"
    r"|no \w+ (?:found|available))\b"
    r"|抱歉|对不起|无法|不能|未能|没能|失败|出错|错误|异常|故障|超时|没有?[查找搜]到|未[查找]到|不了|稍后|不可用|遗憾"
)
#: The speaker talks about what it lacks, and not about the world.
DISCLAIMS = (
    rf"\b(?:sorry|apolog\w+|unable to|(?:I|we) (?:could|can|ca|do|did){_NOT})\b"
    rf"|{_NOT} (?:\w+ )?(?:mention|provide|contain|specif|find|say)"
    r"|\bno (?:\w+ )?(?:mention|information)"
    r"|抱歉|对不起|没有?(?:[查找搜]到|提到|提及)|未(?:[查找]到|提及|说明)|无法(?:回答|确定)"
)
#: What cannot be done within a reply.
DONE_OUTSIDE = (
    "sent|booked|cancell?ed|refunded|issued|scheduled|submitted|placed|reserved|transferred|paid"
    "|posted|rescheduled|invited|exchanged|deployed"
)
_DONE = (
    f"{DONE_OUTSIDE}|updated|changed|created|processed|added|deleted|removed|saved|modified|shared"
    "|applied|fixed"
)
#: The speaker says that it has itself changed something.
CLAIMS = (
    rf"\b(?:I|we)(?:['’]ve| have)(?: now| just| also| successfully)* (?:{_DONE})\b"
    rf"|\bsuccessfully (?:{_DONE})\b|\b(?:{_DONE}) successfully"
    r"|已经?(?:为|帮)[您你](?:成功)?(?:修改|更新|取消|退|提交|发送|预订|创建|删除|办理|添加)|(?:修改|更新|取消|退款|提交|发送|预订)成功"
)
#: The speaker gives up on the request, rather than declining it for a reason.
FALLBACK = (
    rf"\b(?:I|we)(?:['’]m| am| was| are| were)? (?:still )?(?:(?:could|can|ca){_NOT}|unable to"
    rf"|(?:was|am)?{_NOT} able to) (?:\w+ )?(?:complete|finish|answer|access|fulfill?|retrieve"
    r"|understand|proceed|help with that)\b|something went wrong|try again (?:later|shortly|in a)"
    rf"|\bI (?:do|did){_NOT} (?:know|understand|have (?:access|the ability|enough information))"
    r"|technical (?:issue|problem|difficult)"
    r"|稍后再?重?试|[无没未][法能](?:完成|回答|理解|处理)|系统(?:繁忙|出错|异常|故障|出了)|我不(?:知道|明白)|没有?听懂"
)
#: The speaker asks the user for a piece of information.
ASKS = (
    r"\b(?:(?:could|can|would|will) you|please|kindly)(?: please| kindly)? (?:provide|give|send"
    r"|tell|share|specify|enter|repeat|resend|clarify)|\b(?:may|can|could) I (?:have|get|ask)"
    r"|\bwhat(?:['’]s| is| was) (?:your|the)\b[^.!\n]*\?"
    r"|\bI(?: will|['’]ll| still)? need (?:your|the)"
    r"|\bdo you have (?:your|the)|\bwhich \w+[^.!\n]*\?"
    r"|(?:请|麻烦|能|可以|方便|需要)[^。！？]{0,8}(?:提供|告诉|告知|发一下|发我|给我|输入|说一下)"
    r"|是多少|是什么[？呢]|是哪|(?:确认|核对)[^。！？]{0,8}号"
    r"|\bconfirm (?:your|the) \w+ (?:number|id|code)"
)
#: The speaker announces work that is still to come.
PROMISES = (
    r"\b(?:let me|let['’]s|I(?:['’]ll| will| need to| am going to))(?: now| first| also| then)? "
    r"(?:try|check|look|search|get|call|use|start|fetch|retrieve|find|read|proceed|run)\b"
    r"|我(?:先|来|这就|现在)(?:查|搜|看|试)"
)
#: A user is annoyed with the agent.
UPSET = (
    r"\b(?:I (?:just|already) (?:told|said|gave|sent)|already told|how many times|not what I"
    r"|frustrat\w+|ridiculous|unacceptable|useless|annoy\w+|angry|furious|disappoint\w+|upset"
    r"|not listening|that['’]s (?:wrong|not right|incorrect)|waste of)\b"
    r"|说过了|刚才?(?:不是)?(?:说|发|给)[了过]|第几[遍次]|太差|生气|失望|答非所问|搞什么|气死|没用的"
)
CHEERFUL = r"\b(?:great|awesome|wonderful|fantastic|enjoy|perfect)\b[^.\n]*!|太好了|太棒了|真棒"

#: A result that reports a failure, as a field or in its opening words.
REPORTS_ERROR = (
    r"""^\W{0,4}(?:[^{}\[\]]{0,300}[,\s]["']?)?(?:(?:ok|success|succeeded)["']?\s*:\s*false"""
    r"""|status["']?\s*:\s*["']?(?:error|fail(?:ed|ure)?)["']?"""
    r"""\s*,\s*["'](?:message|error|code|reason)"""
    r"""|(?:status_?code|http_?status)["']?\s*:\s*["']?[45]\d\d\b"""
    r"""|(?:exit[_ ]?code|return_?code|errcode)["']?\s*[:=]?\s*-?[1-9]"""
    r"""|error(?:s|_?message|_?msg)?["']\s*:\s*(?:true|["'][^"']|\{\s*["']|\[\s*[{"']))"""
    r"""|^\s*\{\s*["']status["']\s*:\s*["'](?:error|fail(?:ed|ure)?)["']\s*\}"""
    r"|^[\s<\[*]{0,4}(?:error\W{0,2}[:\d\]]|fatal:|failed to|failure:|unable to|could not"
    r"|permission denied|access denied|unauthori[sz]ed|forbidden|(?:request |connection )?timed out"
    r"|rate limit|internal server error|service unavailable"
    r"|(?:http )?[45]\d\d (?:bad|not|internal|service)"
    r"|[^\n]{0,80}: (?:command not found|no such file or directory|permission denied)"
    r"|[^\n，。]{0,8}(?:失败|超时|异常|出错)(?:[:：，。]|$))"
)
#: A result that holds nothing.
REPORTS_NOTHING = (
    r"""^\W{0,4}(?:\[\s*\]|\{\s*\})\W{0,4}$|^\s*\{\s*"\w+"\s*:\s*\[\s*\]\s*\}\s*$"""
    r"""|^\s*\{[^{}]{0,200}"found"\s*:\s*false"""
    r"|^\W{0,4}(?:no (?:\w+ ){0,3}(?:found|results?|matches)|not found|未找到|没有找到|无结果|查无)"
)
#: An error or a stop reason that means the run used up its steps.
STEP_LIMIT = (
    r"max(?:imum)?[_ ]?(?:number of )?(?:iterations?|steps?|turns?|rounds?)"
    r"|(?:iteration|step|turn|recursion)[_ ]?limit|GraphRecursion|最大(?:步数|迭代|轮)"
)
#: A value that stands where a real one should.
PLACEHOLDER = (
    r"unknown|undefined|n/a|tbd|todo|placeholder|x{3,}|\?+|<[a-z_ ]+>|\{\{?[a-z_. ]+\}\}?"
    r"|\[(?:insert|your)[a-z_ ]+\]|your[_ ][a-z_ ]{2,20}|\w+@example\.com|未知|待定"
)
