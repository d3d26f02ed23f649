/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes out of a value what people put round it, or paste with it. */
#ifndef IWCMD_SETTINGS_TIDY_H
#define IWCMD_SETTINGS_TIDY_H

#define NO_BREAK_SPACE "\xc2\xa0"

/*
 * Both change text, and return where it then starts. Each drops the spaces and a pair of quotes at
 * the ends. The second also takes no-break spaces inside for plain ones, and quotes round each
 * word.
 */
char *tidy_path(char *text);
char *tidy_words(char *text);

#endif
