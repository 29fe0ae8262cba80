# The folder that holds merlin_plugin.h. In a repository of your own, copy the header into src.
MERLIN_INCLUDE ?= ../../core/plugin/include
CFLAGS ?= -O2 -Wall -Wextra -pedantic

plugin.so: src/plugin.c src/json.h
	$(CC) -std=c99 $(CFLAGS) -I"$(MERLIN_INCLUDE)" -shared -fPIC -fvisibility=hidden src/plugin.c -o $@
