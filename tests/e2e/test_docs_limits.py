"""The manual's limits, flags and defaults against the code's."""

import functools
import re
import subprocess
from fnmatch import fnmatchcase

import pytest
from conftest import ROOT
from test_docs import PAGES, blocks_of
from test_help import help_pages

# For each row of docs/limits.md, where its numbers come from, in their order. A source is a path
# under src/ and the name of a constant there, or a pattern that captures a number without a name.
LIMITS = {
    "Headers": "server header_bytes",
    "Request body": "server body_bytes",
    "All open request bodies": "server held_bodies",
    "Connections": "server/http.h connections",
    "Queued replies, counting each choice": "cli/guard_flags.h queue_",
    "Time to send a request": "server transfer_time",
    "Time for a client to accept a write": "server transfer_time",
    "Idle time between requests": "server idle_time",
    "Downloads in the background": "server/downloads.h kMostRunning",
    "A [resumable stream](api.md#resuming-a-stream)": "server stream_bytes",
    "Resumable streams that have ended": "server ended_streams ended_bytes ended_time",
    "JSON nesting, also in files": "base kMaxJsonDepth",
    "JSON values and keys in a body": "server kMaxBodyValues kMaxBodyStringsAndObjects",
    "JSON values in tool call arguments": "chat kMaxArgumentValues",
    "Prompt text": "engine kLeastTextCapBytes",
    "Choices (prompts times `n`)": "server kMaxChoices",
    "Stop strings or stop tokens": "engine kMaxStopStrings kMaxStopStringBytes",
    "`logit_bias`": "server kMaxBiasedTextBytes",
    "DRY sequence breakers": "engine kMaxBreakers kMaxBreakerBytes",
    "`response_fields`": "server kMaxResponseFields",
    "An adapter's scale": "engine kMaxAdapterScale",
    "Stream ids": "server kMostLookedUpIds kLongestStreamId",
    "Top log-probabilities per token": "engine kMaxTopLogprobs",
    "Log-probabilities per reply or chunk": "server kMaxHeldLogprobs",
    "Tools": "chat kMaxChatTools kMaxToolValues kMaxNameBytes",
    "Images per conversation": "chat kMaxChatImages",
    "Image size": "vision kMaxImagePixels kMaxImageSide kMostScans",
    "Inputs to embed or rerank": "server kMaxEmbeddingInputs most_embedding_values",
    "Tokens `with_pieces`": "server kMaxPieces",
    "A Modelfile": "server kMostDirectiveBytes kLongestLicence",
    "Presets": "host kMostPresets kLongestModelName",
    "Subschemas": "text kMaxSchemas",
    "Alternatives for a value, after expanding `anyOf` and `oneOf`": "text kMaxAlternatives",
    "Chained `$ref` and combining keywords": "text kMaxIndirections",
    "`patternProperties` per object": "text kMaxKeyPatterns",
    "Nested groups": "text/grammar kMaxGroupDepth kMaxDepth",
    "A grammar": "text/grammar kMaxRepeats kMaxHeight",
    "Compilation steps": "text kMaxRegexSteps kMaxSchemaSteps kMaxToolSteps",
    "Nested arrays and objects in a reply": "text/grammar kMaxNesting",
    "Matching steps per token": "text kMaxWorkPerToken",
    "Source": "text/jinja kMaxSourceBytes kMaxNameBytes kMaxArguments",
    "Nested blocks and brackets": "text/jinja kMaxSyntaxDepth",
    "Nested macro calls": "text/jinja kMaxCallDepth kMaxRunDepth",
    "Nested lists and dicts": "text/jinja kMaxValueDepth",
    "`range`": r"text/jinja range_function[^;]*=\s([^;]*)",
    "Rendering steps": "text kLeastSteps kForEachByte, text/jinja/budget.h steps",
    "Extra steps for long chats": r"text kStepsPerPair min<size_t>\(messages.size\(\),\s(\d+)",
    "Rendering memory": "text kLeastMemory kForEachByte memory_bytes",
    "Any string": "text/jinja text_bytes",
    "Text to tokenize": "text kMaxTextBytes",
    "Vocabulary": "base kMaxVocabularySize, text kMaxTokenBytes kLongestUnigramBytes",
    "Sum of squared token lengths, in SentencePiece": "text kMostHashedBytes",
    "Merges": "base kMaxMerges",
    "Split patterns": "text kMaxSplitPatterns",
    "`eos_token_id` entries": "text kMostListedIds",
    "GGUF header": "formats kMaxHeaderBytes kMaxKeys kMaxTensors kMaxDimensions kMaxNameBytes",
    "safetensors header": "formats kMaxSafetensorsHeaderBytes",
    "Layers": "models kMostLayers",
    "Loops": "models kMaxLoops",
    "Other counts in a model's settings": "models kMaxCount",
    "Attention head size": "formats kMaxHeadSize kMaxRowWidth",
    "Patches that a projector merges": "vision kMaxMerge",
    "An adapter's `rank_pattern` or `alpha_pattern`": "formats kMaxPatterns",
    "Vocabulary difference from a draft model": "engine kMostFurtherTokens",
    "`-t`": "flags kMostThreads",
    "`-np`": "flags kMostParallel",
    "`-b`": "flags kMostRowsInBatch",
    "`-c`, `-n`": "flags kMostPositions",
    "`--draft-max`": "flags kLongestDraft",
    "`run`": "cli kLargestPipedPrompt kLargestSavedChat",
    "Text input": "base kMaxTextFileBytes",
    "`bench`: `-p`, `-n`, `-d`": "cli/bench.cpp kMostTokens",
    "`convert`": "base kMaxOpen",
    "`gate`": "tools kMaxItems kMaxChoices kLongestBody",
    "`eval vision`": r'cli "--runs",\s[\w.]+,\s1,\s(\d+)',
    "`pack`": "tools kMaxFiles kMaxFolderDepth kMaxDocumentBytes",
    "Downloads": "hub kMostListedFiles kMostListingPages kLargestFile kLargestSmallFile "
    "kMostRedirects",
}
UNITS = {"KiB": 2**10, "MiB": 2**20, "MB": 10**6, "TB": 10**12}
UNITS |= {"million": 10**6, "megapixels": 10**6}
# The command whose flags a page's tables describe, where that is not `serve`.
COMMANDS = {
    "benchmarking.md": "bench",
    "converting.md": "convert",
    "gate.md": "gate",
    "perplexity.md": "perplexity",
    "releasing.md": "pack",
    "vision-suite.md": "eval vision",
}
# Flags of other programs that the manual names on their own, outside a command line.
OTHER_PROGRAMS = {
    *("--bind-to", "--cpu-set", "--mca"),  # mpirun
    *("--repack", "-rtr"),  # the benchmarks' peers
    "--cap-add",  # docker
    "--fmad",  # nvcc
    "--model_args",  # lm-evaluation-harness
    "--sentence-transformers-dense-modules",  # llama.cpp's converter
    "-args",  # no flag, but the ending of --base-args and --candidate-args
}
NUMBER = r"(?:size_t\{\d+\}|[\d']+)(?: << \d+)?|std::chrono::seconds\(\d+\)|std::numeric_limits\S+"
FLAG = r"(?<![^\s`\"=])(?:--[a-z][\w.*-]*|-[a-zA-Z]{1,5}(?![\w-]))"  # not CMake's -DNAME=VALUE


@functools.cache
def source(path):
    files = [ROOT / "src" / path, *(ROOT / "src" / path).rglob("*")]
    return "\n".join(file.read_text() for file in files if file.is_file())


def constant(path, name):
    found = re.findall(rf" {name} = ({NUMBER});" if name.isidentifier() else name, source(path))
    assert len(found) == 1, f"{name} in src/{path}"
    if found[0] == "std::numeric_limits<int32_t>::max()":
        return 2**31 - 1
    value, *shift = re.findall(r"\d+", found[0].replace("'", ""))
    return int(value) << sum(map(int, shift))


def constants(sources):
    groups = map(str.split, sources.split(", "))
    return [constant(path, name) for path, *names in groups for name in names]


def numbers_in(cell):
    return [
        int(digits.replace(",", "")) ** int(power or 1) * UNITS.get(unit, 1)
        for digits, power, unit in re.findall(r"(?<![\w-])(\d[\d,]*)(?:\^(\d+))?(?: (\w+))?", cell)
    ]


def tables_of(page):
    """Each table as a list of rows, and each row as its cells by their headings."""
    for table in re.findall(r"(?m)(?:^\|.*\n)+", page.read_text()):
        lines = [re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines()]
        headings, _, *rows = ([cell.strip() for cell in line] for line in lines)
        yield [dict(zip(headings, row, strict=True)) for row in rows]


@pytest.fixture(scope="module")
def helps(lathe):
    def run(*arguments):
        return subprocess.run([lathe, *arguments], capture_output=True, text=True, check=True)

    return {" ".join(command): text for command, text in help_pages(run)}


def defaults_in(help_text):
    """Every spelling of each flag, with its default or None."""
    defaults = {}
    for entry in re.findall(r"(?m)^  -.*(?:\n   .*)*", help_text):
        names = [*entry.split()[0].split(","), *re.findall(r"\((-\w+)\)", entry)]
        default = re.search(r"(?:\[|; )default ([^;\]]+)", " ".join(entry.split()))
        defaults |= dict.fromkeys(names, default and default[1].replace(" GB", "G"))
    return defaults


def test_every_limit_is_the_codes():
    rows = (list(row.values()) for table in tables_of(ROOT / "docs/limits.md") for row in table)
    stated = {subject: numbers_in(limit) for subject, limit, *_ in rows}
    assert stated == {subject: constants(sources) for subject, sources in LIMITS.items()}


def test_every_flag_in_the_manual_exists(helps):
    # --help leaves out llama-server's flags and spellings, and the scripts have flags of their own.
    texts = [*helps.values(), source("flags/flag_aliases.cpp"), source("flags/foreign_flags.cpp")]
    known = OTHER_PROGRAMS | set(
        re.findall(r"(?<![\w-])--?[a-zA-Z](?:[\w.-]*\w)?", " ".join(texts))
    )
    for script in [*ROOT.glob("bench/*.py"), *ROOT.glob("distill/*/cli.py")]:
        known |= set(re.findall(r'add\w*\(\s*"(-[\w-]+)"', script.read_text()))
    unknown = {
        (page.name, flag)
        for page in PAGES
        for block in blocks_of(page)
        for part in block.children or []
        if part.type == "code_inline" and part.content.startswith(("-", "lathe "))
        for flag in re.findall(FLAG, part.content)
        if flag not in known and not any(fnmatchcase(name, flag) for name in known)
    }
    assert not unknown, ", ".join(f"{flag} in {page}" for page, flag in sorted(unknown))


def test_defaults_in_tables_are_those_of_help(helps):
    checked, wrong = 0, []
    for page in PAGES:
        defaults = defaults_in(helps[COMMANDS.get(page.name, "serve")])
        for table in tables_of(page):
            rows = [row for row in table if row.get("Flag") and row.get("Default")]
            if page.name == "benchmarking.md" and any("--lathe" in row["Flag"] for row in rows):
                continue  # the flags of bench/compare.py
            for row in rows:
                actual = [*filter(None, map(defaults.get, re.findall(FLAG, row["Flag"])))]
                # A default that is given in words, such as "all cores", cannot be compared.
                stated = re.findall(r"(?:^|, )(?:`|(?=-?\d))([\w.-]+)", row["Default"])
                if actual and stated:
                    checked += len(stated)
                    remaining = iter(actual)
                    if not all(value in remaining for value in stated):  # in this order
                        wrong.append((page.name, row["Flag"], stated, actual))
    assert wrong == []
    assert checked >= 40
