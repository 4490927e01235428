---
# Fifteen kinds of task, one case each. The prompts and expected answers are model-written, and scored by rule alone.
format: 1
cases:
  - name: basic reasoning
    prompt: >-
      A baker fills 7 trays with 12 rolls each. She sells 59 rolls and drops 4. How many are left to sell?
      End your answer with the number.
    rules: {number: 21}
  - name: code generation
    prompt: >-
      Write a Python function run_lengths(text) that returns a list of (character, count) pairs for the runs of equal
      characters in text. Use no imports. Reply with one code block.
    rules: {python: run_lengths(text), lacks: ["import "], matches: '\b(for|while)\b'}
  - name: debugging
    prompt: |
      This function should return the largest number of a list that is not empty, but for [-5, -2] it returns 0.
      Reply with the corrected function alone, in one code block.

      def largest(numbers):
          best = 0
          for number in numbers:
              if number > best:
                  best = number
          return best
    rules: {python: largest(numbers), matches: 'numbers\[-?[01]\]|inf\b|max\(|None'}
  - name: explaining an algorithm
    prompt: In 40 to 90 words, explain how binary search works, what it requires of its input, and its running time.
    rules: {words: [40, 90], has: [sorted], matches: 'O\(\s*\\?log|logarithmic'}
  - name: multi-step reasoning
    prompt: >-
      A tank holds 900 litres and is empty. Pipe A adds 30 litres a minute from 9:00. Pipe B adds 20 litres a minute
      from 9:10. From 9:15 a leak takes out 15 litres a minute. How many minutes after 9:00 is the tank full?
      End your answer with the number.
    rules: {number: 25}
  - name: content generation
    prompt: >-
      Write a notice of 30 to 60 words that tells residents that the lift is closed on Tuesday for repairs. Start with
      "Dear residents", mention the stairs, and use no exclamation mark.
    rules: {words: [30, 60], matches: '^\W*Dear residents', has: [Tuesday, stairs], lacks: ["!"]}
  - name: edge cases
    prompt: >-
      How many days lie from 27 February 2100 to 2 March 2100, counting the first day but not the last?
      End your answer with the number.
    rules: {number: 3}
  - name: long context
    padding: 120
    prompt: >-
      PADDING The key to the cold store hangs behind crate 7741. PADDING
      Behind which crate is the key to the cold store? End your answer with the number.
    rules: {number: 7741}
  - name: structured output
    prompt: >-
      Order 5512 is for three chairs and has not been paid. Reply with JSON alone, with the keys "order" (a number),
      "item" (a singular noun), "quantity" (a number) and "paid" (a boolean).
    rules: {json: {order: 5512, item: chair, quantity: 3, paid: false}}
  - name: tool use
    prompt: Book the room Cedar for 6 people.
    tools:
      - type: function
        function:
          name: cancel_room
          description: Cancels a booking.
          parameters: {type: object, properties: {room: {type: string}}, required: [room]}
      - type: function
        function:
          name: book_room
          description: Books a meeting room.
          parameters: {type: object, properties: {room: {type: string}, people: {type: integer}}, required: [room, people]}
    rules: {calls: {book_room: {room: Cedar, people: 6}}}
  - name: following instructions
    prompt: >-
      Sort the words pear, fig and banana by length, the shortest first. Join them with semicolons and no spaces,
      and write nothing else.
    rules: {matches: '\Afig;pear;banana\Z'}
  - name: trick question
    prompt: >-
      Five candles are lit at the same moment, and each burns for 3 hours. After how many hours have all burnt down?
      End your answer with the number.
    rules: {number: 3}
  - name: reasoning about code
    prompt: |
      What does this Python program print? End your answer with the number.

      a = [1, 2, 3]
      b = a
      b += [4]
      a = a + [5]
      print(sum(a) * 100 + sum(b))
    rules: {number: 1510}
  - name: faithful summary
    prompt: >-
      Summarise in at most 30 words, keeping the new date and the cause: "The ferry to the north island was to start
      running in March. The harbour office has now moved the start to 14 May, because dredging is behind plan. Ticket
      prices stay as they were announced, and the timetable will be printed later."
    rules: {words: [5, 30], has: ["14", May, dredg]}
  - name: world knowledge
    prompt: Which space telescope was launched on 25 December 2021, and around which Lagrange point does it orbit?
    rules: {has: [Webb], matches: 'L_?\{?2|L₂|second .*Lagrang'}
