/* Flash and RAM where a Cortex-M has them, each larger than any real part's. */
MEMORY {
  flash (rx) : ORIGIN = 0x08000000, LENGTH = 256M
  ram (rw) : ORIGIN = 0x20000000, LENGTH = 256M
}
SECTIONS {
  .text : { *(.text .text.*) } > flash
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } > flash
  .data : { *(.data .data.* .sdata .sdata.*) } > ram
  .bss : { *(.bss .bss.* .sbss .sbss.* COMMON) } > ram
  /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .eh_frame*) }
}
