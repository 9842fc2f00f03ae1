# Gives the server a music folder of its own, which it only reads:
#   MUSIC=~/Music docker compose --file docker-compose.yml --file docker-compose.music.yml up --detach --build
# See docs/collection.md.

x-music: &music
  environment:
    HUMDEX_MUSIC_FOLDER: /music
  volumes:
    - "${MUSIC:?Set MUSIC to your music folder}:/music:ro"

services:
  api: *music
  ingestion: *music
  indexing: *music
  query: *music
