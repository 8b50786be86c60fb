/* A page's button: a form that posts to the page's own URL, and is sent back there by a 303. */
#pragma once

#include "answer/reply.h"

/* With no `ticket`, the button lets nobody in who has no cookie. */
void button_write(struct text *page, const struct request *request, const char *ticket);
/* If the request is a press, the ticket in it; else nullptr, and the body is left for the app. */
const char *button_pressed(struct request *request);
struct reply reply_of_press(const struct limiter *limiter, const struct request *request,
                            const char *ticket);
