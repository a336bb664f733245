;; Reads {"a": NUMBER, "b": NUMBER} on stdin, and prints {"sum": NUMBER}.
;; Numbers are counted in millionths, so that 0.1 + 0.2 is exact.
(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))

  ;; 0: WASI's buffer and count. 16: texts. Up to 256: the sum's digits. From 256: the input.
  (memory (export "memory") 1)
  (data (i32.const 16) "{\"sum\":}\n")
  (data (i32.const 32) "a and b must be numbers of at most 12 digits and 6 decimals\n")
  (global $at (mut i32) (i32.const 256))
  (global $digits (mut i32) (i32.const 256))

  (func $print (param $file i32) (param $start i32) (param $length i32)
    (i32.store (i32.const 0) (local.get $start))
    (i32.store (i32.const 4) (local.get $length))
    (drop (call $write (local.get $file) (i32.const 0) (i32.const 1) (i32.const 8))))

  (func $fail_if (param $is_wrong i32)
    (if (local.get $is_wrong)
      (then (call $print (i32.const 2) (i32.const 32) (i32.const 60)) (call $exit (i32.const 1)))))

  ;; A zero byte always follows the input.
  (func $read_input (local $end i32)
    (local.set $end (i32.const 256))
    (loop $more
      (i32.store (i32.const 0) (local.get $end))
      (i32.store (i32.const 4) (i32.sub (i32.const 65000) (local.get $end)))
      (call $fail_if (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
      (local.set $end (i32.add (local.get $end) (i32.load (i32.const 8))))
      (call $fail_if (i32.eq (local.get $end) (i32.const 65000)))
      (br_if $more (i32.load (i32.const 8)))))

  (func $peek (result i32) (i32.load8_u (global.get $at)))
  (func $step (global.set $at (i32.add (global.get $at) (i32.const 1))))

  ;; Steps over the next byte if it is this one.
  (func $take (param $byte i32) (result i32)
    (if (i32.ne (call $peek) (local.get $byte)) (then (return (i32.const 0))))
    (call $step)
    (i32.const 1))

  (func $skip_spaces
    (loop $more
      (if (i32.lt_u (i32.sub (call $peek) (i32.const 1)) (i32.const 32)) (then (call $step) (br $more)))))

  ;; Adds the digits that follow to the end of a value, and fails after $most. Also gives how many more would fit.
  (func $add_digits (param $value i64) (param $most i32) (result i64 i32) (local $digit i32)
    (loop $more
      (if (i32.lt_u (local.tee $digit (i32.sub (call $peek) (i32.const 48))) (i32.const 10))
        (then
          (call $fail_if (i32.eqz (local.get $most)))
          (local.set $most (i32.sub (local.get $most) (i32.const 1)))
          (local.set $value (i64.add (i64.mul (local.get $value) (i64.const 10)) (i64.extend_i32_u (local.get $digit))))
          (call $step)
          (br $more))))
    (local.get $value)
    (local.get $most))

  (func $number (result i64) (local $is_negative i32) (local $value i64) (local $left i32)
    (call $skip_spaces)
    (local.set $is_negative (call $take (i32.const 45)))
    (local.set $value (local.set $left (call $add_digits (i64.const 0) (i32.const 12))))
    (call $fail_if (i32.eq (local.get $left) (i32.const 12)))
    (drop (call $take (i32.const 46)))
    (local.set $value (local.set $left (call $add_digits (local.get $value) (i32.const 6))))
    (call $fail_if (i32.eq (i32.or (call $peek) (i32.const 32)) (i32.const 101))) ;; an exponent
    (loop $scale
      (if (local.get $left)
        (then
          (local.set $value (i64.mul (local.get $value) (i64.const 10)))
          (local.set $left (i32.sub (local.get $left) (i32.const 1)))
          (br $scale))))
    (select (i64.sub (i64.const 0) (local.get $value)) (local.get $value) (local.get $is_negative)))

  ;; After an opening quote. Gives 1 for the key "a", 2 for "b", and otherwise 0.
  (func $string (result i32) (local $start i32)
    (local.set $start (i32.load16_u (global.get $at)))
    (loop $more
      (call $fail_if (i32.eqz (call $peek)))
      (if (i32.eqz (call $take (i32.const 34)))
        (then (drop (call $take (i32.const 92))) (call $step) (br $more))))
    (call $skip_spaces)
    (i32.mul
      (call $take (i32.const 58))
      (i32.or
        (i32.eq (local.get $start) (i32.const 0x2261))
        (i32.shl (i32.eq (local.get $start) (i32.const 0x2262)) (i32.const 1)))))

  (func $sum (result i64) (local $sum i64) (local $byte i32) (local $depth i32) (local $key i32) (local $seen i32)
    (loop $more
      (local.set $byte (call $peek))
      (call $step)
      ;; With bit 5 set, a square bracket is a brace.
      (local.set $depth (i32.add (local.get $depth) (i32.eq (i32.or (local.get $byte) (i32.const 32)) (i32.const 123))))
      (local.set $depth (i32.sub (local.get $depth) (i32.eq (i32.or (local.get $byte) (i32.const 32)) (i32.const 125))))
      (if (i32.eq (local.get $byte) (i32.const 34))
        (then
          (if (local.tee $key (i32.mul (call $string) (i32.eq (local.get $depth) (i32.const 1))))
            (then
              (local.set $seen (i32.xor (local.get $seen) (local.get $key)))
              (local.set $sum (i64.add (local.get $sum) (call $number)))))))
      (br_if $more (local.get $byte)))
    (call $fail_if (i32.ne (local.get $seen) (i32.const 3)))
    (local.get $sum))

  (func $prepend (param $byte i32)
    (global.set $digits (i32.sub (global.get $digits) (i32.const 1)))
    (i32.store8 (global.get $digits) (local.get $byte)))

  (func (export "_start") (local $sum i64) (local $rest i64) (local $place i32) (local $digit i32) (local $has_begun i32)
    (call $read_input)
    (local.set $sum (call $sum))
    (local.set $rest (select (i64.sub (i64.const 0) (local.get $sum)) (local.get $sum) (i64.lt_s (local.get $sum) (i64.const 0))))
    ;; From the last digit to the first, leaving out the zeros that end a fraction.
    (loop $more
      (local.set $digit (i32.wrap_i64 (i64.rem_u (local.get $rest) (i64.const 10))))
      (local.set $rest (i64.div_u (local.get $rest) (i64.const 10)))
      (if (i32.and (local.get $has_begun) (i32.eq (local.get $place) (i32.const 6))) (then (call $prepend (i32.const 46))))
      (if (i32.or (i32.or (local.get $has_begun) (local.get $digit)) (i32.ge_u (local.get $place) (i32.const 6)))
        (then (local.set $has_begun (i32.const 1)) (call $prepend (i32.add (local.get $digit) (i32.const 48)))))
      (local.set $place (i32.add (local.get $place) (i32.const 1)))
      (br_if $more (i32.or (i32.le_u (local.get $place) (i32.const 6)) (i64.ne (local.get $rest) (i64.const 0)))))
    (if (i64.lt_s (local.get $sum) (i64.const 0)) (then (call $prepend (i32.const 45))))
    (call $print (i32.const 1) (i32.const 16) (i32.const 7))
    (call $print (i32.const 1) (global.get $digits) (i32.sub (i32.const 256) (global.get $digits)))
    (call $print (i32.const 1) (i32.const 23) (i32.const 2))))
