version: 1
joints: {left_hip: Bein_L_oben}
up: z
