/* Calls a function of flash.bin in simavr on each row of rows.bin, and writes what it took to calls.bin. */
#include <simavr/sim_avr.h>
#include <stdio.h>
#include <stdlib.h>

enum { RAM_START = 0x100, HOME = 0x1FF00 };

static uint16_t stack_pointer(const avr_t *avr) { return avr->data[R_SPL] | avr->data[R_SPH] << 8; }

int main(int argc, char **argv) {
  /* An ATmega328P's instructions and timing, with room to see by how much a stack overflows. */
  avr_t *avr = avr_make_mcu_by_name("atmega1284p");
  FILE *flash = fopen("flash.bin", "rb"), *ram = fopen("ram.bin", "rb");
  FILE *rows = fopen("rows.bin", "rb"), *calls = fopen("calls.bin", "wb");
  if (argc != 4 || !avr || !flash || !ram || !rows || !calls || avr_init(avr)) return 2;
  const long entry = atol(argv[1]), row_size = atol(argv[2]), most = atol(argv[3]);
  if (!fread(avr->flash, 1, avr->flashend, flash)) return 2;
  const uint16_t row = RAM_START + fread(avr->data + RAM_START, 1, avr->ramend - RAM_START, ram);

  while (fread(avr->data + row, row_size, 1, rows)) {
    uint16_t lowest = avr->ramend - 2;
    const avr_cycle_count_t start = avr->cycle;
    int64_t instructions = 0;
    avr->data[avr->ramend] = HOME / 2 & 0xFF, avr->data[avr->ramend - 1] = HOME / 2 >> 8;
    avr->data[R_SPL] = lowest & 0xFF, avr->data[R_SPH] = lowest >> 8;
    avr->data[1] = 0, avr->data[24] = row & 0xFF, avr->data[25] = row >> 8;
    /* A frame is made by writing the high byte, then the flags, then the low byte: read it once it rests. */
    for (int half_written = 0, pc = avr->pc = entry; pc != HOME; pc = avr->pc) {
      const int opcode = (avr->flash[pc] | avr->flash[pc + 1] << 8) & 0xFE0F;
      if (++instructions > most) return puts("error: it does not return"), 1;
      if (avr_run(avr) != cpu_Running) return puts("error: it crashed"), 1;
      if (opcode == 0xBE0E || opcode == 0xBE0D) half_written = opcode == 0xBE0E;
      if (!half_written && stack_pointer(avr) < lowest) lowest = stack_pointer(avr);
    }
    const uint8_t *r = avr->data + 22;
    const int32_t answer = (int32_t)(r[0] | r[1] << 8 | r[2] << 16 | (uint32_t)r[3] << 24);
    const int64_t call[] = {answer, instructions, avr->cycle - start, avr->ramend - lowest};
    fwrite(call, sizeof call, 1, calls);
  }
  return fclose(calls) != 0;
}
