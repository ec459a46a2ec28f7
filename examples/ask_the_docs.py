"""Answers questions about lathe's docs, with LangChain and three models behind one server.

    pip install langchain-openai langchain-text-splitters numpy
    lathe pull sentence-transformers/all-MiniLM-L6-v2
    lathe pull cross-encoder/ms-marco-MiniLM-L6-v2
    lathe pull HuggingFaceTB/SmolLM2-1.7B-Instruct
    lathe serve &
    python examples/ask_the_docs.py "Which signals stop the server?"

The embedder finds 20 passages, the reranker keeps the best three, and the chat model reads those.
"""

import argparse
from pathlib import Path

import httpx
from langchain_core.documents import Document
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from langchain_text_splitters import MarkdownTextSplitter
from pydantic import SecretStr

DOCS = Path(__file__).resolve().parents[1] / "docs"
KEY = SecretStr("unused")


def index(url: str, model: str) -> InMemoryVectorStore:
    pages = [
        Document(page.read_text(), metadata={"page": page.name}) for page in DOCS.rglob("*.md")
    ]
    passages = MarkdownTextSplitter(chunk_size=500, chunk_overlap=0).split_documents(pages)
    embedder = OpenAIEmbeddings(
        model=model,
        base_url=url,
        api_key=KEY,
        check_embedding_ctx_length=False,  # or it sends the token ids of OpenAI's vocabulary
        model_kwargs={"extra_body": {"truncate": True}},
    )
    return InMemoryVectorStore.from_documents(passages, embedder)


def best_of(passages: list[Document], question: str, url: str, model: str) -> list[Document]:
    texts = [passage.page_content for passage in passages]
    request = {"model": model, "query": question, "documents": texts, "top_n": 3}
    reply = httpx.post(f"{url}/rerank", json=request, timeout=600).raise_for_status()
    return [passages[result["index"]] for result in reply.json()["results"]]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("questions", nargs="+")
    parser.add_argument("--url", default="http://127.0.0.1:8080/v1")
    parser.add_argument("--embedder", default="all-MiniLM-L6-v2")
    parser.add_argument("--reranker", default="ms-marco-MiniLM-L6-v2")
    parser.add_argument("--chat", default="SmolLM2-1.7B-Instruct")
    options = parser.parse_args()

    store = index(options.url, options.embedder)
    chat = ChatOpenAI(model=options.chat, base_url=options.url, api_key=KEY, temperature=0)
    for question in options.questions:
        found = store.similarity_search(question, k=20)
        passages = best_of(found, question, options.url, options.reranker)
        context = "\n\n".join(passage.page_content for passage in passages)
        rules = f"Answer the user's question in one sentence, from these passages:\n\n{context}"
        answer = chat.invoke([("system", rules), ("user", question)])
        pages = sorted({passage.metadata["page"] for passage in passages})
        print(f"{question}\n{answer.text}\nSources: {', '.join(pages)}\n")


if __name__ == "__main__":
    main()
