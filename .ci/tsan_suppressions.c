/*
 * ThreadSanitizer does not know that a timed lock which reports its dead owner has succeeded, and
 * so takes the unlock for a misuse. Data races are still reported. These are linked in, since the
 * tests start workers as another user and with an environment of their own.
 */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
const char *__tsan_default_suppressions(void)
{
    return "mutex:the_fair_lock_survives_its_holder\n"
           "mutex:src/host/lock.c\n"
           "mutex:src/queue/slots.c\n";
}
