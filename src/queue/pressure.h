/*
 * The host is under pressure when more is asked of it than it can do. Only then do the flows that
 * overflow run on spare time, and get turned away early. It is all for `concurrent = auto`.
 */
#pragma once

#include "queue/room.h"

/* A browser in a flow that overflows waits this long, and then gets the waiting page. */
enum { PAGE_PATIENCE = 1500 };

/* Keeps the flows' accounts and shares up to date, and looks for the start of pressure. */
void pressure_watch(struct room *room);
/* Sets whether a seat that has not yet started is to run on spare time. */
void pressure_classify(const struct room *room, struct seat *seat);
/* Turns away those in overflowing flows that have no hope of a slot soon. */
void pressure_shed(struct room *room);
/* A request has been turned away because the machine had no room for it. */
void pressure_note_loss(struct room *room);

/* Whether there is pressure, and the seat's flow asks for more than its share. */
bool pressure_overflows(const struct room *room, const struct seat *seat, bool in_dry_run);
/* How long it would last if the demand stopped now; 0 if there is none. */
int64_t pressure_time_left(const struct room *room, bool in_dry_run);
