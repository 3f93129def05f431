"""A UDPipe 1 model."""

import shutil
from pathlib import Path
from typing import Any

from dat_spark.errors import ModelError
from dat_spark.frozen.adapter import Adapter, digest, library
from dat_spark.frozen.protocol import Output, Parsed


class UDPipe(Adapter):
    prefix = "udpipe"
    layers = ("upos", "xpos")

    def save_copy(self, copy: Path) -> dict[str, Any]:
        shutil.copyfile(self.name, copy)
        return {}

    def load(self) -> Any:
        udpipe = library("ufal.udpipe", "udpipe")
        if not Path(self.name).is_file():
            raise ModelError(f"{self.name}: no such UDPipe model")
        if (model := udpipe.Model.load(self.name)) is None:
            raise ModelError(f"{self.name} is not a UDPipe model, or is damaged")
        return model

    @property
    def identity(self) -> str:
        return digest(Path(self.name).read_bytes(), (self.layer or "upos").encode())

    @property
    def output(self) -> Output:
        return "tags"

    @property
    def requirements(self) -> list[str]:
        return ["ufal.udpipe"]

    @property
    def parses(self) -> bool:
        try:
            self._analysed(["."], self.model.parse)
        except RuntimeError:  # It was trained without a parser.
            return False
        return True

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        analysed = (self._analysed(words, self.model.tag) for words in sentences)
        return [[token.label for token in sentence] for sentence in analysed]

    def parse(self, sentences: list[list[str]]) -> list[list[Parsed]]:
        return [self._analysed(words, self.model.tag, self.model.parse) for words in sentences]

    def _analysed(self, words: list[str], *steps: Any) -> list[Parsed]:
        udpipe = library("ufal.udpipe", "udpipe")
        sentence, error = udpipe.Sentence(), udpipe.ProcessingError()
        for word in words:
            sentence.addWord(word)
        for step in steps:
            if not step(sentence, udpipe.Model.DEFAULT, error):
                raise RuntimeError(error.message)
        tag = f"{self.layer or 'upos'}tag"
        return [Parsed(getattr(w, tag), w.head, w.deprel) for w in list(sentence.words)[1:]]
