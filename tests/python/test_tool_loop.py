"""A tool loop with the real weights of a model that was trained for it."""

import json

import openai
import pytest

from chats import result, say, tool
from servers import serving


@pytest.mark.full
def test_smollm2_calls_tools_and_answers_from_their_results(idaten_path, hub_model):
    tools = [
        tool("get_weather", required=["city"], city={"type": "string"}),
        tool("add", required=["a", "b"], a={"type": "number"}, b={"type": "number"}),
    ]
    with (
        serving(idaten_path, hub_model("HuggingFaceTB/SmolLM2-1.7B-Instruct")) as server,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as client,
    ):

        def ask(*messages):
            return client.chat.completions.create(
                model="any", messages=messages, tools=tools, temperature=0, max_tokens=100
            )

        query = say("user", "What is the weather in Oslo and in Rome?")
        first = ask(query)
        message = first.choices[0].message
        oslo, rome = message.tool_calls
        for call, city in ((oslo, "Oslo"), (rome, "Rome")):
            assert call.function.name == "get_weather"
            assert json.loads(call.function.arguments) == {"city": city}

        results = result("4 C, snow", oslo.id), result("19 C, sunny", rome.id)
        second = ask(query, message.model_dump(exclude_none=True), *results)
        answer = second.choices[0].message.content
        assert "snow" in answer
        assert "19" in answer
        assert "<" not in answer
        # The calls were rendered as they had been generated. The end token is never evaluated.
        assert second.usage.prompt_tokens_details.cached_tokens == first.usage.total_tokens - 1
