"""A language model's opinion of which leads are promising. Asked in the background, it changes only the order."""

import json
import re
import threading
import urllib.request
import warnings
from collections.abc import Callable, Sequence
from typing import Any

UNIFORM = 0.5
ANSWER_SECONDS = 30
MAX_CODE_CHARS = 12_000
MAX_ASKED = 16
_MAX_FAILURES = 3
_MAX_ANSWER_BYTES = 1 << 20
# A small model on a CPU gets less to read.
_LOCAL_CODE_CHARS = 2500

# From the code, the state and the candidates, to their places in the list with the most promising first.
Ranker = Callable[[str, str, Sequence[str]], list[int]]


class Prior:
    def __init__(self, ranker: Ranker, code: str) -> None:
        self._ranker, self._code = ranker, code[:MAX_CODE_CHARS]
        self._scores: dict[str, float] = {}
        self._is_asking = False
        self.answers = 0
        self.failures: list[str] = []

    def score(self, description: str) -> float:
        return self._scores.get(description, UNIFORM)

    def consider(self, descriptions: Sequence[str], state: str) -> None:
        new = [each for each in descriptions if each not in self._scores]
        if not self._is_asking and new and len(descriptions) > 1 and len(self.failures) < _MAX_FAILURES:
            self._is_asking = True
            # Some that it has seen before, so that one new lead has something to be ranked against.
            asked = list(dict.fromkeys([*new, *descriptions]))[:MAX_ASKED]
            threading.Thread(target=self._ask, args=(asked, state), daemon=True).start()

    def _ask(self, asked: list[str], state: str) -> None:
        try:
            order = [each for each in dict.fromkeys(self._ranker(self._code, state, asked)) if 0 <= each < len(asked)]
            if not order:
                raise ValueError("its answer ranks nothing")
        except Exception as error:  # whatever a model or its server does, the search goes on
            self.failures.append(f"{type(error).__name__}: {' '.join(str(error).split())[:150]}")
        else:
            self.answers += 1
            self._scores |= dict.fromkeys(asked, 0.0) | {
                asked[each]: 1 - place / len(asked) for place, each in enumerate(order)
            }
        self._is_asking = False


def endpoint_ranker(url: str, model: str, key: str | None) -> Ranker:
    """Any server with OpenAI's chat completions."""

    def rank(code: str, state: str, candidates: Sequence[str]) -> list[int]:
        listed = "\n".join(f"{number}. {each}" for number, each in enumerate(candidates, 1))
        question = (
            f"A verifier is looking for a deadlock, a mismatched collective or a race in this program.\n\n{code}\n\n"
            f"{state}\nIt can try these next:\n{listed}\n\n"
            "Answer with only a JSON array of their numbers, the likeliest to expose a bug first."
        )
        body = {"model": model, "temperature": 0, "messages": [{"role": "user", "content": question}]}
        request = urllib.request.Request(
            f"{url.rstrip('/')}/chat/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        if key:
            request.add_unredirected_header("Authorization", f"Bearer {key}")
        with urllib.request.urlopen(request, timeout=ANSWER_SECONDS) as response:
            text = json.loads(response.read(_MAX_ANSWER_BYTES))["choices"][0]["message"]["content"]
        arrays = re.findall(r"\[[\d\s,]+\]", text)
        return [int(each) - 1 for each in re.findall(r"\d{1,4}", arrays[-1] if arrays else "")]

    return rank


def local_ranker(name: str) -> Ranker:
    """A Hugging Face causal model. Small ones cannot write a ranking, so each candidate is a question of yes or no."""
    loaded: list[Any] = []

    def rank(code: str, state: str, candidates: Sequence[str]) -> list[int]:
        import torch
        import transformers

        if not loaded:
            torch.set_num_threads(1)
            warnings.filterwarnings("ignore", "`past_key_values` is deprecated")
            transformers.logging.set_verbosity_error()
            transformers.logging.disable_progress_bar()
            loaded.extend(
                kind.from_pretrained(name) for kind in (transformers.AutoTokenizer, transformers.AutoModelForCausalLM)
            )
        tokenizer, model = loaded[0], loaded[1].float()
        yes, no = (tokenizer.encode(each, add_special_tokens=False)[0] for each in (" Yes", " No"))
        scores = []
        with torch.no_grad():
            opening = tokenizer(f"{code[-_LOCAL_CODE_CHARS:]}\n{state}\n", return_tensors="pt").input_ids[:, -800:]
            cache = model(opening, use_cache=True).past_key_values
            for each in candidates:
                question = f"Test: {each}\nQuestion: could this test expose a deadlock or a race?\nAnswer:"
                words = tokenizer(question, return_tensors="pt", add_special_tokens=False).input_ids[:, -200:]
                logits = model(words, past_key_values=cache).logits[0, -1]
                cache.crop(-words.shape[1])
                scores.append(float(logits[yes] - logits[no]))
        return sorted(range(len(candidates)), key=lambda each: -scores[each])

    return rank
