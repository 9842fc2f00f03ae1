"""The MusicXML and kern parsers. They import music21, and run only in the process of `score_process`."""
