"""Patterns for the parts of ABC text that are not notes: fields, decorations, strings and comments."""

import re

FIELD = re.compile(r"[A-Za-z+]:(?![|:])")
# Older books end a staff with "!", so two of them may have notes between them, and no decoration's name.
_NOTES = r"[A-Ga-gz\d^_=,'/<>()~ -]{0,20}"
_DECORATION = rf"!(?!{_NOTES}[A-Ga-eg]{_NOTES}!)[^!|:\[\]]{{1,20}}!|\+[a-z][\w.()]*\+"
# An escaped quote neither ends a string nor starts one, so at most one scan of a line finds no closing quote.
_STRING = r'(?<!\\)"(?:[^"\\]|\\.)*+"|"\w*'
NON_NOTE_TEXT = re.compile(rf"{_STRING}|{_DECORATION}|\[(?P<field>[A-Za-z]:[^\[\]]*)\]")
COMMENT = re.compile(r"(?<!\\)%.*")
