/* Identifiers, secrets and signatures, all as lower-case hexadecimal. */
#ifndef TOKENS_H
#define TOKENS_H

/* 128 bits and the terminator. */
typedef struct {
    char text[33];
} token;

token token_random();
/* Starts with the time, so that later ones sort later; the other 76 bits are random. */
token token_ordered();
/* HMAC-SHA256 of the formatted text, truncated. */
[[gnu::format(printf, 2, 3)]] token token_sign(const char *secret, const char *format, ...);
/* Takes the same time wherever the two differ. */
bool token_matches(const token *expected, const char *given);

#endif
