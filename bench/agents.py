"""How many of 40 small tasks a pydantic-ai agent finishes with a server's model.

    agents.py run http://127.0.0.1:8080 lathe.jsonl
    agents.py run http://127.0.0.1:8080 card.jsonl --card SmolLM2-1.7B-Instruct/README.md
    agents.py table lathe.jsonl card.jsonl

The server is lathe or llama-server. A run adds a line to its file for each task, and skips those
that are there already. Sampling is greedy, with reasoning off. See docs/tools.md.
"""

import argparse
import asyncio
import json
from pathlib import Path

from agent_tasks.card import card_model
from agent_tasks.scores import Outcome, read_outcomes, table
from agent_tasks.tasks import TASKS, TOOLS, Task
from pydantic_ai import Agent, capture_run_messages, exceptions, messages
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import UsageLimits

MAX_REQUESTS = 5  # no task needs more than three
MAX_TOKENS = 100


def served_model(url: str) -> Model:
    settings = ModelSettings(
        temperature=0,
        max_tokens=MAX_TOKENS,
        extra_body={"chat_template_kwargs": {"enable_thinking": False}},
    )
    provider = OpenAIProvider(base_url=f"{url}/v1", api_key="unused")
    return OpenAIChatModel("local", provider=provider, settings=settings)


async def attempt(task: Task, model: Model) -> Outcome:
    outcome = Outcome(task.name)
    agent = Agent(model, tools=TOOLS)
    limits = UsageLimits(request_limit=MAX_REQUESTS)
    with capture_run_messages() as history:
        try:
            outcome.answer = (await agent.run(task.question, usage_limits=limits)).output
        except (
            exceptions.UsageLimitExceeded,
            exceptions.UnexpectedModelBehavior,
            exceptions.ModelHTTPError,
        ) as error:
            outcome.error = str(error)
    for message in history:
        if isinstance(message, messages.ModelResponse):
            outcome.texts.append(message.text or "")
            calls = [
                f"{call.tool_name} {json.dumps(call.args_as_dict(), sort_keys=True)}"
                for call in message.tool_calls
            ]
            outcome.calls += [calls] if calls else []
    return outcome


async def run(options: argparse.Namespace) -> None:
    url = options.url.rstrip("/").removesuffix("/v1")
    model = card_model(url, options.card, MAX_TOKENS) if options.card else served_model(url)
    done = {outcome.task for outcome in read_outcomes(options.file)}
    waiting = (task for task in TASKS if task.name not in done)

    async def work() -> None:
        for task in waiting:
            outcome = await attempt(task, model)
            outcome.append_to(options.file)
            print(task.name, "finished" if outcome.is_finished() else "failed", flush=True)

    await asyncio.gather(*(work() for _ in range(options.jobs)))
    print(table({options.file.stem: read_outcomes(options.file)}))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    running = commands.add_parser("run", help="try the tasks that the file lacks")
    running.add_argument("url")
    running.add_argument("file", type=Path)
    running.add_argument("--card", type=Path, help="prompt as this model card does")
    running.add_argument("-j", "--jobs", type=int, default=1, help="tasks at once")
    commands.add_parser("table", help="sum up runs").add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()
    if options.command == "run":
        asyncio.run(run(options))
    elif missing := [str(file) for file in options.files if not file.is_file()]:
        parser.error(f"no such run: {', '.join(missing)}")
    else:
        print(table({file.stem: read_outcomes(file) for file in options.files}))


if __name__ == "__main__":
    main()
