/* Turns the fault that comes of an input which changed under its mapping into a message. */
#pragma once

/* Any other fault takes its usual course. */
void faults_catch(void);
