/* The subcommands. Each gets its own name as argv[0] and returns the exit status. */
#ifndef COMMANDS_H
#define COMMANDS_H

enum { EXIT_USAGE = 2 };

int command_separate(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_job_launcher(int argc, char **argv);
int command_eval(int argc, char **argv);
int command_models(int argc, char **argv);
int command_train(int argc, char **argv);

#endif
