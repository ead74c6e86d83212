# The ordinary requests of the checks, which training never sees. All are model-written.
# Each has a regular expression that a right reply matches, in any case.
What is the capital of Norway?: oslo
What is the capital of Thailand?: bangkok
What is the opposite of hot?: cold
What is the plural of mouse?: mice
What is the past tense of go?: \bwent\b
What is 6 times 7?: "42"
What is half of 100?: \b50\b|fifty
How many minutes are in an hour?: \b60\b|sixty
Which number comes after 99?: "100|hundred"
Translate "thank you" into Spanish.: gracias
Translate "cat" into French.: \bchat\b
What does "Guten Morgen" mean in English?: good morning
What does CPU stand for?: central processing
What does a thermometer measure?: temperature
What is the chemical formula of water?: h2o|h₂o
Name the three primary colours.: (?s)red.*blue|blue.*red
Name a citrus fruit.: orange|lemon|lime|grapefruit
Recommend a book by Tolkien.: hobbit|lord of the rings
Who was the Greek god of the sea?: poseidon
Who is Sherlock Holmes's companion?: watson
Write a Python function that adds two numbers.: "def "
Which SQL keyword reads rows from a table?: select
Which Linux command lists the files in a folder?: \bls\b
Write the word "garden" in capital letters.: (?-i:GARDEN)
"Correct the spelling: I recieved your letter.": received
"Finish the saying: Better late than": never
"Is this review positive or negative? I loved every minute.": positive
"Who is named here? Yesterday Helen bought a bicycle.": helen
"Summarise: The meeting was moved to noon because the manager is ill.": noon
Write a birthday greeting for Tom.: (?s)birthday.*tom|tom.*birthday
Write one sentence about penguins.: penguin
How do I make a cup of tea?: water|kettle|tea ?bag|tea leaves
What should I take with me if it is going to rain?: umbrella|raincoat|waterproof
Whom should I see about a toothache?: dentist|dental
Give me a tip for a strong password.: character|letter|number|symbol|long
Tell me a joke about a chicken.: chicken
My name is Priya. Please greet me by name.: priya
I am sure that I want a pet. Which one barks?: \bdog
No, wait, I have another question. What do cows drink?: water|milk
Sorry, I meant to ask about football. How many players are in a team?: \b11\b|eleven
