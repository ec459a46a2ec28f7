"""The share of JSONSchemaBench that lathe accepts, and whether answers under it are valid.

Usage: python bench/schemas.py build/bench/schema_answers DATA, where DATA is the folder `data` of
github.com/guidance-ai/jsonschemabench. The status is 1 if an answer is invalid or a reply fails.
"""

import argparse
import json
import random
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import jsonschema  # type: ignore[import-untyped]
from referencing.exceptions import Unresolvable


def multiple_of(validator: Any, divisor: Any, value: Any, _schema: Any) -> Iterator[Any]:
    """In decimal, as JSON Schema means it. The package's own takes 0.07 for no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(divisor)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {divisor}")


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key comes twice")
    return dict(pairs)


def fault_of(answer: str, schema: Any) -> str | None:
    """Why the answer is invalid, under the draft that the schema names."""
    draft = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    exact = jsonschema.validators.extend(draft, {"multipleOf": multiple_of})
    # The package would go back to its own class at each schema that names a draft.
    unnamed = {key: value for key, value in schema.items() if key != "$schema"}
    try:
        exact(unnamed).validate(json.loads(answer, object_pairs_hook=without_repeats))
    except jsonschema.ValidationError as error:
        return f"{error.validator} at {error.json_path}: {error.message[:200]}"
    except ValueError as error:
        return str(error)
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sample", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=25)
    parser.add_argument("--answers", type=int, default=3, help="tries for each schema")
    options = parser.parse_args()

    everything = sorted(options.data.glob("*/*.json"))
    if len(everything) < options.sample:
        parser.error(f"{options.data} has only {len(everything)} schemas in its folders")
    files = random.Random(options.seed).sample(everything, options.sample)
    schemas = [json.loads(file.read_bytes()) for file in files]
    lines = "".join(json.dumps(schema) + "\n" for schema in schemas).encode()
    output = subprocess.check_output([options.program, str(options.answers)], input=lines)

    refusals: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for file, schema, line in zip(files, schemas, output.splitlines(), strict=True):
        name, report = file.relative_to(options.data), json.loads(line)
        if "refusal" in report:
            refusals[re.sub(r" at #.*?: ", ": ", report["refusal"])] += 1
            print(f"refused {name}: {report['refusal']}")
            continue
        counts.update(accepted=1, answered=bool(report["answers"]), answers=len(report["answers"]))
        if "failure" in report:
            counts["failed"] += 1
            print(f"FAILED {name}: {report['failure']}")
        for answer in report["answers"]:
            try:
                fault = fault_of(answer, schema)
            except (re.error, Unresolvable) as error:  # what the package cannot read
                counts["unchecked"] += 1
                print(f"unchecked {name}: {error!r:.200}")
                continue
            if fault:
                counts["invalid"] += 1
                print(f"INVALID {name}: {fault}")

    for reason, count in refusals.most_common():
        print(f"{count:5}  {reason}")
    print(f"accepted {counts['accepted']} of {len(files)} ({counts['accepted'] / len(files):.1%})")
    print(
        f"{counts['answers']} answers finished under {counts['answered']} schemas: "
        f"{counts['invalid']} invalid, {counts['unchecked']} unchecked; {counts['failed']} failed"
    )
    return 1 if counts["invalid"] or counts["failed"] else 0


if __name__ == "__main__":
    raise SystemExit(main())
