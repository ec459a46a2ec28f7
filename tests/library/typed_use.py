"""What a type checker must make of the package. `make lint` checks it; it is never run."""

from typing import assert_type

import numpy as np
import pydantic
from lathe import Model, Piece, Reply
from numpy.typing import NDArray


class City(pydantic.BaseModel):
    name: str


async def use(model: Model) -> None:
    messages = [{"role": "user", "content": "Hi"}]
    assert_type(model.chat("Hi", temperature=0).text, str)
    assert_type(model.chat(messages, schema=City).parsed, City)
    assert_type(model.chat(["a", "b"], schema=City), list[Reply[City]])
    assert_type(model.chat([messages, messages])[0].text, str)
    assert_type(next(model.chat(messages, stream=True)), Piece)
    assert_type((await model.achat("Hi", schema=City)).parsed, City)
    assert_type(model.complete([1, 2]).text, str)
    assert_type(model.complete(["a", "b"])[0].text, str)
    assert_type(model.logprobs(model.tokenize("Hi")), NDArray[np.float32])
    assert_type(model.embed(["a"]), NDArray[np.float32])
    reply = model.chat("Hi")
    assert_type(reply.text, str)
    model.chat("Hi", temprature=0)  # type: ignore[call-overload]
