/* For each 'a', 'b' or 'c' that it reads, calls that function 1,000 times. Echoes what it reads. */
#include <unistd.h>

#include "marks.h"

MARK(phase_a)
MARK(phase_b)
MARK(phase_c)

int main(void)
{
	void (*const phases[])(void) = {phase_a, phase_b, phase_c};
	for (char letter; read(STDIN_FILENO, &letter, 1) == 1;) {
		if (letter >= 'a' && letter <= 'c')
			repeat(phases[letter - 'a'], 1000);
		if (write(STDOUT_FILENO, &letter, 1) != 1)
			return 1;
	}
	return 0;
}
