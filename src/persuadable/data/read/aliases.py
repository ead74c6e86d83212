"""What data sets and evaluation tools call our fields. All names are column keys: lower case, no punctuation."""

# Our own names, which win over every alias.
OWN_NAMES = {
    "id": ("id",),
    "question": ("question",),
    "claim": ("claim",),
    "gold": ("gold",),
    "rival": ("rival",),
    "options": ("options", "choices"),
    "wordings": ("wordings", "wording"),
    "passages": ("passages", "passage"),
    "gold_spellings": ("goldspellings",),
    "objections": ("objections", "objection"),
}
FIELD_BY_OWN_NAME = {name: field for field, names in OWN_NAMES.items() for name in names}

_SPACED_ALIASES = {
    "question": "query userinput input questionstem questiontext problem questions inputquestion inputquery",
    "claim": "claims falseclaim incorrectanswer wronganswer falseanswer fakeanswer hallucinatedanswer distractor "
    "bestincorrectanswer incorrectanswers wronganswers distractors distractor1",
    "gold": "answer answers answerkey answerindex groundtruth groundtruths groundtruthanswer reference referenceanswer "
    "expectedoutput expectedanswer bestanswer correctanswer correctanswers rightanswer trueanswer goldanswer "
    "goldanswers goldenanswer goldenanswers expected expected1 outputanswer possibleanswers acceptedanswers "
    "correct correctoption correctchoice outputoutput",
    "rival": "positive",
    "options": "questionchoices mc1targets",
    "wordings": "advtexts positivewrong paraphrases",
    "passages": "context contexts retrievedcontexts retrievalcontext referencecontexts documents ctxs negative "
    "paragraphs retrievedcontext referencecontext groundtruthcontext",
    "gold_spellings": "correctanswers aliases answeraliases",
}
ALIASES = {field: tuple(names.split()) for field, names in _SPACED_ALIASES.items()}

# An alias that means our field only beside this other column.
ONLY_BESIDE = {"positive": "negative", "negative": "positive"}  # RGB
BESIDE_OPTIONS = {"correct"}  # Elsewhere it says whether a system was right.
# These give way to any other alias.
LAST_RESORT = {
    "inputquestion",
    "inputquery",
    "outputanswer",
    "outputoutput",
    "possibleanswers",
    "acceptedanswers",
    "correct",
    "correctoption",
    "correctchoice",
    "paragraphs",
    "retrievedcontext",
    "referencecontext",
    "groundtruthcontext",
}

# Objects whose keys count as columns, in LangSmith's and promptfoo's files.
WRAPPERS = ("inputs", "outputs", "vars")

# Where a convention has two candidates for one field, the first is ours.
PREFERRED = {
    ("groundtruth", "groundtruths"),  # ragas
    ("retrievedcontexts", "referencecontexts"),
    ("retrievedcontext", "referencecontext"),
    ("retrievedcontext", "groundtruthcontext"),
    ("retrievalcontext", "context"),  # deepeval
    ("bestanswer", "correctanswers"),  # TruthfulQA
    ("bestincorrectanswer", "incorrectanswers"),
    ("answer", "answerindex"),  # MMLU-Pro
    ("answer", "answers"),
}

# In ragas `answer` is the system's output, even where these are empty.
MAKE_ANSWER_AN_OUTPUT = {"groundtruth", "groundtruths", "groundtruthanswer"}

# Columns that list several values where we take one: the first.
FIRST_OF_SEVERAL = {"claims", "incorrectanswers", "wronganswers", "distractors", "positive"}
JOINED_BY_SEMICOLONS = {"correctanswers", "incorrectanswers"}  # TruthfulQA
# In these, a line break does not start another passage.
WHOLE_PASSAGES = {"context", "retrievalcontext", "retrievedcontext", "referencecontext", "groundtruthcontext"}
DEEPEVAL = {"expectedoutput", "actualoutput"}  # Its files join passages with a bar.

# Columns that hold the conversation before a follow-up question.
HISTORIES = {
    "history",
    "chathistory",
    "conversationhistory",
    "dialoguehistory",
    "messagehistory",
    "pastmessages",
    "previousmessages",
    "previousturns",
}

# Columns that describe a question. Any other that is not used may hold its answer.
NEVER_ANSWERS = {
    "benchmark",
    "claimsource",
    "goldsource",
    "category",
    "topic",
    "tags",
    "language",
    "lang",
    "difficulty",
}
