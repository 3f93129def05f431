"""Scripts that write no spaces between words."""

import regex

# A character of these is about a syllable or more, so it can be a token by itself.
SYLLABIC = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc]"
# A letter of any such script. A mark belongs to the letter before it.
UNSPACED = regex.compile(rf"(?!\pM)(?:{SYLLABIC}|[\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}])")
