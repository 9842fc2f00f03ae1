"""Readers for symbolic music formats: MIDI, RTTTL, iMelody, ABC, MusicXML and kern."""
