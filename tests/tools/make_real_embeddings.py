"""Stores what sentence-transformers gives in float32 for the published embedders and the reranker."""

import hashlib
from pathlib import Path

from huggingface_hub import hf_hub_download
from make_embedding_oracles import embeddings_of, scores_of, write_json

DATA = Path(__file__).resolve().parents[1] / "data/real"
EMBEDDERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
TEXTS = [
    "A lathe turns wood against a cutting tool.",
    "Berlin had 3,520,031 registered inhabitants in an area of 891.82 km².",
    "Crème brûlée à São Paulo; İstanbul'da Straße, ÅNGSTRÖM, cafe\u0301.",
    "车床是一种用来加工木头和金属的机器。",
    "旋盤は、ﾜｰｸを回転させる工作機械です。 선반은 공작 기계이다.",
    "Токарный станок. مخرطة الخشب. खराद मशीन. เครื่องกลึง",
    "  ﬁne\u00a0print\r\n\tＦＵＬＬ width\u200b ① 👩‍🔧🙂 for(i=0;i<n;++i) ",
    (DATA / "text.txt").read_text(),  # is cut
]
QUERIES = ["How many people live in Berlin?", "what is a lathe", "车床 crème"]


def main() -> None:
    for name in [*EMBEDDERS, RERANKER]:
        with Path(hf_hub_download(name, "model.safetensors")).open("rb") as weights:
            digest = hashlib.file_digest(weights, "sha256").hexdigest()
        given = scores_of(name, QUERIES, TEXTS) if name == RERANKER else embeddings_of(name, TEXTS)
        write_json(DATA / f"{name.split('/')[1]}.json", {"model": name, "sha256": digest} | given)


if __name__ == "__main__":
    main()
