"""Reranking, transcription and LoRA adapters with real vLLM, each through the gateway."""

from ansible_collections.sparkfleet.kit.plugins.module_utils.endpoint import speech

from lab import engine, engines, weights
from lab.clients import client
from lab.common import REGISTRY


def test_the_reranking_recipe_answers(lab, node):
    weights.publish_small(weights.RERANKER)
    entry = {"recipe": "ms-marco-minilm-l6-v2", "image": lab.entry["image"], "env": lab.entry["env"]}
    lab.set(models={"rank": {**entry, "args": {"enforce-eager": True}}})
    lab.site()
    body = {"model": "rank", "query": "Who wrote Hamlet?", "documents": ["It rains.", "Shakespeare wrote Hamlet."]}
    assert client(node.address).post("/rerank", body=body, cast_to=object)["results"][0]["index"] == 1


def test_whisper_hears_a_recording(lab, node):
    weights.publish_small(weights.LISTENER)
    engines.publish_with_audio(engine.start(), "lab/vllm:audio")
    own = {"model": weights.LISTENER, "task": "transcription", "image": f"{REGISTRY}/lab/vllm:audio"}
    lab.set(models={"ears": {**lab.entry, **own, "args": {"enforce-eager": True}}})
    lab.site()
    heard = client(node.address).audio.transcriptions.create(model="ears", file=("said.wav", speech.wave()))
    assert "France" in heard.text


def test_an_adapter_answers_under_its_own_name(lab, node):
    weights.publish_adapter()
    lab.override(loras={"tuned": weights.ADAPTER}, env={"TORCHDYNAMO_DISABLE": "1"})
    lab.site()
    through = client(node.address)
    assert [each.id for each in through.models.list()] == ["smol", "tuned"]

    def first_odds(name):
        reply = through.completions.create(
            model=name, prompt="France's capital", max_tokens=1, logprobs=1, temperature=0
        )
        assert reply.model == name
        return reply.choices[0].logprobs.token_logprobs[0]

    assert first_odds("smol") == first_odds("smol") != first_odds("tuned")
