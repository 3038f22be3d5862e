/* Thumb code with a wide instruction that lies across the end of a page. */
void before_page_end(void);

__asm__(".syntax unified\n"
	".thumb\n"
	".balign 4096\n"
	".space 4092\n"
	".type before_page_end, %function\n"
	"before_page_end:\n"
	"	movs r0, #0\n"
	"	b.w after_page_end\n"
	".size before_page_end, . - before_page_end\n"
	".type after_page_end, %function\n"
	"after_page_end:\n"
	"	bx lr\n"
	".size after_page_end, . - after_page_end\n");

int main(void)
{
	before_page_end();
	return 0;
}
