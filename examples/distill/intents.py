#!/usr/bin/env python3
"""Writes the data of intents.toml into the current folder, from a clone of clinc/oos-eval.

    git clone https://github.com/clinc/oos-eval && python3 intents.py oos-eval

The queries are CLINC150's (Larson et al., 2019; CC BY 3.0), which crowd workers wrote for given
intents. The warm-up text is the Wikipedia sentences that come with it.
"""

import argparse
import json
from pathlib import Path

DOMAINS = ("banking", "credit_cards")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    data = parser.parse_args().clone / "data"
    if not (data / "domains.json").is_file():
        parser.error(f"{data.parent} is no clone of clinc/oos-eval")
    domains = json.loads((data / "domains.json").read_bytes())
    intents = {intent for domain in DOMAINS for intent in domains[domain]}
    splits = json.loads((data / "data_full.json").read_bytes())
    for split in ("train", "val", "test"):
        lines = [
            json.dumps({"prompt": f"{query} =>", "answer": intent.replace("_", " ")}) + "\n"
            for query, intent in splits[split]
            if intent in intents
        ]
        Path(f"intents-{split}.jsonl").write_text("".join(lines))
    Path("wikipedia.txt").write_bytes((data / "all_wiki_sents.txt").read_bytes())


if __name__ == "__main__":
    main()
