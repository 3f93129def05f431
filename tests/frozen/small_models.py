"""Small models with random weights, and tokenisers of each family's kind."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest

from tests.english import english, texts_of

WORDS = ["Wolfgang", "Schimmelpfennig", "\u200b", "lives", "in", "Berlin", "."]
TEXTS = [
    "omg!!! Barack Obama's in New York/Paris 2day. He doesn't like the U.S. Senate 😀 #NYC",
    "Dr. Ann Holt (Boeing) paid $3.5m on Jan. 5... See http://example.org/Oslo, says Reuters.",
]
TREE = "1\tdogs\tdog\tNOUN\tNNS\t_\t2\tnsubj\t_\t_\n2\tbark\tbark\tVERB\tVBP\t_\t0\troot\t_\t_\n\n"
_LABELS = ["O", "B-X", "I-X"]


def save_transformer(family, folder, seed=0, always=None):
    """With `always`, it gives every word that label."""
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    folder.mkdir(exist_ok=True)
    corpus = [*TEXTS, *WORDS, "Irene met Rene\u0301e, today \u6211\u5728\u5317\u4eac"]
    sizes = {
        "vocab_size": 400,
        "hidden_size": 128,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    sizes |= {"intermediate_size": 128, "initializer_range": 0.2}
    if family == "Bertweet":
        letters = sorted(set("".join(corpus)) - {" "})
        pieces = (f"{letter}{end} 1\n" for letter in letters for end in ("", "@@"))
        (folder / "vocab.txt").write_text("".join(pieces), encoding="utf-8")
        (folder / "bpe.codes").write_text("")
        tokeniser = transformers.BertweetTokenizer(f"{folder}/vocab.txt", f"{folder}/bpe.codes")
        family, sizes["max_position_embeddings"] = "Roberta", 40
    elif family in ("ModernBert", "Llama"):
        trained = _trained_bpe(corpus, is_byte_level=family == "ModernBert")
        tokeniser = transformers.PreTrainedTokenizerFast(tokenizer_object=trained)
        sizes |= {"pad_token_id": 0}
    else:
        options = {"do_lower_case": False} if family == "Bert" else {}
        blank = getattr(transformers, f"{family}Tokenizer")(**options)
        tokeniser = blank.train_new_from_iterator(corpus, 300, show_progress=False)
    if family == "XLNet":
        sizes = {"vocab_size": 400, "d_model": 128, "n_layer": 1, "n_head": 2, "d_inner": 128}
    torch.manual_seed(seed)
    config = getattr(transformers, f"{family}Config")(**sizes, id2label=dict(enumerate(_LABELS)))
    network = getattr(transformers, f"{family}ForTokenClassification")(config)
    if always:
        [*network.parameters()][-1].data[_LABELS.index(always)] = 1_000
    network.save_pretrained(folder)
    tokeniser.save_pretrained(folder)


@cache
def small_encoder(seed=0):
    """The folder of a network with no head, which has a sub-word for each word of `english`."""
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    atexit.register(shutil.rmtree, folder := Path(tempfile.mkdtemp("-encoder")))
    words = sorted({word.lower() for text in texts_of(english(300)) for word in text.split()})
    tokeniser = transformers.BertTokenizer().train_new_from_iterator(
        words, 400, show_progress=False
    )
    torch.manual_seed(seed)
    sizes = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=400, intermediate_size=128, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    tokeniser.save_pretrained(folder)
    return str(folder)


def _trained_bpe(corpus, is_byte_level):
    """Llama's tokeniser only marks spaces, and so takes a whole text for one word."""
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

    tokeniser = Tokenizer(models.BPE())
    marked = pre_tokenizers.ByteLevel(False) if is_byte_level else pre_tokenizers.Metaspace()
    tokeniser.pre_tokenizer = marked
    tokeniser.train_from_iterator(corpus, trainers.BpeTrainer(vocab_size=160, show_progress=False))
    if not is_byte_level:
        marks = [normalizers.Prepend("\u2581"), normalizers.Replace(" ", "\u2581")]
        tokeniser.normalizer, tokeniser.pre_tokenizer = normalizers.Sequence(marks), None
    return tokeniser


def labels_by_transformers(folder):
    """A function from words to the label of each one's first sub-word."""
    import transformers

    tokeniser = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModelForTokenClassification.from_pretrained(folder)

    def labels(words):
        encoding = tokeniser(words, is_split_into_words=True, return_tensors="pt")
        best = network(input_ids=encoding["input_ids"]).logits[0].argmax(1).tolist()
        return [_LABELS[best[encoding.word_to_tokens(word).start]] for word in range(len(words))]

    return labels


def save_udpipe(folder):
    """Its SPEC, and a function from words to the tags that UDPipe's own pipeline gives."""
    udpipe = pytest.importorskip("ufal.udpipe")
    reader, sentences = udpipe.InputFormat.newConlluInputFormat(), []
    reader.setText(TREE * 100)
    while reader.nextSentence(sentence := udpipe.Sentence()):
        sentences.append(sentence)
    options = "none", "iterations=2", "iterations=5;hidden_layer=20"
    path = folder / "tiny.udpipe"
    path.write_bytes(udpipe.Trainer.train("morphodita_parsito", sentences, [], *options))

    def tags(words):
        model = udpipe.Model.load(str(path))
        lines = udpipe.Pipeline(model, "horizontal", "", "none", "conllu").process(" ".join(words))
        return [line.split("\t")[3] for line in lines.splitlines() if "\t" in line]

    return f"udpipe:{path}", tags
