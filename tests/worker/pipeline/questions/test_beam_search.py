import asyncio

import pytest

from omnispool_worker.engine.interface import Completion, EngineRequest
from omnispool_worker.pipeline.questions.beam_search import search_beams

pytestmark = pytest.mark.engine

PROMPT, ENDS, MOST_TOKENS = [5, 6, 7], [0, 1], 12


@pytest.mark.parametrize("width", [2, 3, 6])
def test_the_beams_are_those_of_transformers_where_answers_end_at_any_length(width):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=14, num_hidden_layers=1, initializer_range=0.4, **sizes)

    async def generate(request):
        with torch.no_grad():
            logits = model(torch.tensor([[*PROMPT, *request.continuation]])).logits[0, -1]
        values, tokens = logits.log_softmax(-1).topk(request.top_logprobs)
        top = dict(zip(tokens.tolist(), values.tolist(), strict=True))
        return Completion(tokens[:1].tolist(), "", "length", 3, top_logprobs=[top])

    lengths = set()
    for seed in range(8):
        torch.manual_seed(seed)
        model = LlamaForCausalLM(config).eval()
        request = EngineRequest({}, MOST_TOKENS)
        ours = asyncio.run(search_beams(generate, request, width, frozenset(ENDS)))
        theirs = model.generate(
            torch.tensor([PROMPT]),
            num_beams=width,
            num_return_sequences=width,
            max_new_tokens=MOST_TOKENS,
            eos_token_id=ENDS,
            pad_token_id=0,
        )
        for beam, sequence in zip(ours, theirs[:, len(PROMPT) :].tolist(), strict=True):
            assert list(beam.token_ids) == sequence[: len(beam.token_ids)]
            lengths.add(len(beam.token_ids))
    assert len(lengths) > 3
